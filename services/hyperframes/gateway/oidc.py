"""Tokens from an OpenID Connect issuer, checked against the keys that its discovery document points to."""

import asyncio
import ssl
import time
from contextlib import suppress
from typing import Any
from urllib.parse import urlsplit

import aiohttp
import jwt
import msgspec

from hyperframes.protocol import names, tokens
from hyperframes.protocol.errors import SetupError, UnavailableError
from hyperframes.protocol.wire import User
from hyperframes.sdk.logs import Log
from hyperframes.sdk.settings import Settings

_ALGORITHMS = ("RS256", "RS384", "RS512", "PS256", "PS384", "PS512", "ES256", "ES384", "ES512", "EdDSA")
_KEYS_GOOD_SECONDS = 300.0
_FETCH_GAP_SECONDS = 5.0
"""Tokens that name unknown keys must not turn the gateway into a flood on the issuer."""
_LEEWAY_SECONDS = 60


class Issuer:
    def __init__(self, settings: Settings, log: Log) -> None:
        self.url = settings.get("OIDC_ISSUER") or ""
        self.discovery: dict[str, Any] = {}
        self._audience = settings.get("OIDC_AUDIENCE")
        if not self._audience:
            raise SetupError("set HYPERFRAMES_OIDC_AUDIENCE, or a token meant for any other service would do")
        if not _is_protected(self.url):
            raise SetupError("HYPERFRAMES_OIDC_ISSUER must be an https:// address")
        self._user_claim = settings.get("OIDC_USER_CLAIM") or "sub"
        self._roles_claim = settings.get("OIDC_ROLES_CLAIM") or "roles"
        self._role_map = _role_map(settings.get("OIDC_ROLE_MAP"))
        self._tls = ssl.create_default_context(cafile=settings.get("OIDC_CA_FILE"))
        self._log = log
        self._keys: list[dict[str, Any]] = []
        self._fetched_at = self._tried_at = float("-inf")
        self._fetching = asyncio.Lock()

    async def identify(self, token: str) -> tuple[User, float]:
        """The user, and when the token expires. Raises PyJWT's errors, and msgspec's for unfit claims."""
        header = jwt.get_unverified_header(token)
        if header.get("alg") not in _ALGORITHMS:
            raise jwt.InvalidAlgorithmError
        key = await self._key(header.get("kid"))
        if key.get("alg", header["alg"]) != header["alg"]:
            raise jwt.InvalidAlgorithmError
        claims = jwt.decode(
            token,
            jwt.PyJWK(key, header["alg"]),
            algorithms=_ALGORITHMS,
            audience=self._audience,
            issuer=self.url,
            leeway=_LEEWAY_SECONDS,
            options={"require": ["exp", self._user_claim]},
        )
        if self._user_claim == "email" and claims.get("email_verified", True) not in (True, "true"):
            raise jwt.exceptions.InvalidSubjectError
        user_id = msgspec.convert(claims[self._user_claim], tokens.UserId)
        if user_id == names.LOCAL:
            # That name owns the runs of whoever works at the stack's own machine.
            raise jwt.exceptions.InvalidSubjectError
        return User(user_id, msgspec.convert(self._roles(claims), tokens.Roles)), float(claims["exp"])

    def _roles(self, claims: dict[str, Any]) -> list[str]:
        found = claims.get(self._roles_claim)
        if found is None:
            found = claims
            for name in self._roles_claim.split("."):
                found = found.get(name) if isinstance(found, dict) else None
        roles = [found] if isinstance(found, str) else msgspec.convert(found or [], list[str])
        if self._role_map:
            roles = [self._role_map[role] for role in roles if role in self._role_map]
        return list(dict.fromkeys(roles))

    async def _key(self, key_id: str | None) -> dict[str, Any]:
        if self._find(key_id) is None or time.monotonic() > self._fetched_at + _KEYS_GOOD_SECONDS:
            await self.refresh()
        if key := self._find(key_id):
            return key
        if self._fetched_at < self._tried_at:
            message = f"the keys of {self.url} cannot be fetched; see the gateway's log"
            raise UnavailableError(message, code="issuer_down")
        raise jwt.InvalidKeyError

    def _find(self, key_id: str | None) -> dict[str, Any] | None:
        fitting = [key for key in self._keys if key_id in (None, key.get("kid"))]
        return fitting[0] if len(fitting) == 1 else None

    async def refresh(self) -> None:
        """If the issuer does not answer, the keys that it gave last stay in use."""
        async with self._fetching:
            if time.monotonic() < self._tried_at + _FETCH_GAP_SECONDS:
                return
            try:
                await self._fetch()
                self._fetched_at = self._tried_at = time.monotonic()
            except (aiohttp.ClientError, TimeoutError, ValueError) as error:
                self._tried_at = time.monotonic()
                self._log.warning("oidc_keys_unread", issuer=self.url, error=str(error)[:300])

    async def _fetch(self) -> None:
        timeout = aiohttp.ClientTimeout(total=5)
        async with aiohttp.ClientSession(timeout=timeout, trust_env=True, raise_for_status=True) as session:
            discovery = await self._get(session, f"{self.url.rstrip('/')}/.well-known/openid-configuration")
            if discovery.get("issuer") != self.url:
                raise ValueError(
                    f"it calls itself {discovery.get('issuer')!r}; set exactly that as the issuer"
                )
            if not _is_protected(address := str(discovery.get("jwks_uri"))):
                raise ValueError("its jwks_uri is not an https:// address")
            keys = msgspec.convert((await self._get(session, address)).get("keys"), list[dict[str, Any]])
        self.discovery, self._keys = discovery, [key for key in keys if key.get("use", "sig") == "sig"]

    async def _get(self, session: aiohttp.ClientSession, url: str) -> dict[str, Any]:
        async with session.get(url, ssl=self._tls, allow_redirects=False) as response:
            return msgspec.json.decode(await response.read(), type=dict[str, Any])


def _is_protected(url: str) -> bool:
    with suppress(ValueError):
        parts = urlsplit(url)
        on_this_host = parts.scheme == "http" and parts.hostname in ("localhost", "127.0.0.1", "::1")
        return parts.scheme == "https" or on_this_host
    return False


def _role_map(setting: str | None) -> dict[str, str]:
    pairs = [entry.rpartition("=") for entry in setting.split(",")] if setting else []
    if not all(theirs.strip() and ours.strip() for theirs, _, ours in pairs):
        raise SetupError("write HYPERFRAMES_OIDC_ROLE_MAP as GROUP=ROLE,GROUP=ROLE")
    return {theirs.strip(): ours.strip() for theirs, _, ours in pairs}
