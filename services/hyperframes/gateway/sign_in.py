"""Who a bearer token stands for. It is one of the platform's own, or one from the configured OIDC issuer."""

import time
from typing import TYPE_CHECKING, Any

import jwt
import msgspec
from msgspec import Struct

from hyperframes.gateway.revocations import Revocations
from hyperframes.protocol import tokens
from hyperframes.protocol.errors import ForbiddenError, SetupError
from hyperframes.protocol.tokens import Claims, Scope
from hyperframes.protocol.wire import User
from hyperframes.sdk.node import Node
from hyperframes.sdk.settings import TOKEN_SECRET

if TYPE_CHECKING:
    from hyperframes.gateway.oidc import Issuer

MAX_TOKEN_LENGTH = 16 * 1024
_SHORTEST_SECRET = 32
_TOKENS_REMEMBERED = 4096
_RECHECK_SECONDS = 60


class UnauthenticatedError(ForbiddenError):
    """No good token came with the request (HTTP 401)."""

    code = "invalid_token"


class Caller(Struct, frozen=True):
    user: User
    expires_at: float
    """Seconds since the epoch."""
    token_id: str | None = None
    scope: Scope | None = None
    """Set if the token is limited to named skills and workflows."""


class SignIn:
    def __init__(self, node: Node) -> None:
        self.secret = node.settings.secret(TOKEN_SECRET)
        if len(self.secret) < _SHORTEST_SECRET:
            raise SetupError(f"the {TOKEN_SECRET} needs {_SHORTEST_SECRET} or more random characters")
        self._key = jwt.Key.from_secret(self.secret, "HS256")
        self.revocations = Revocations(node)
        self.issuer: Issuer | None = None
        if node.settings.get("OIDC_ISSUER"):
            from hyperframes.gateway import oidc

            self.issuer = oidc.Issuer(node.settings, node.log)
        self._known: dict[str, tuple[Caller, float]] = {}

    async def bearer(self, authorization: str | None) -> Caller:
        """From the value of an Authorization header."""
        scheme, _, token = (authorization or "").partition(" ")
        if scheme.lower() != "bearer" or not token.strip():
            message = "send `Authorization: Bearer TOKEN`; `hyperframes token USER` prints a token"
            raise UnauthenticatedError(message, code="no_token")
        return await self.caller(token.strip())

    async def caller(self, token: str) -> Caller:
        known = self._known.get(token)
        if known is None or known[1] < time.monotonic():
            known = await self._verify(token), time.monotonic() + _RECHECK_SECONDS
            if known[0].token_id:
                await self.revocations.loaded()
            if len(self._known) >= _TOKENS_REMEMBERED:
                self._known.clear()
            self._known[token] = known
        self.check(known[0])
        return known[0]

    def check(self, caller: Caller) -> None:
        """Raise if the token is no longer good. A stream asks before each event."""
        if caller.expires_at <= time.time():
            raise UnauthenticatedError("the token has expired; get a new one", code="expired_token")
        if caller.token_id in self.revocations.revoked:
            raise UnauthenticatedError(
                "the token was revoked; ask an admin for another", code="revoked_token"
            )

    async def _verify(self, token: str) -> Caller:
        try:
            if len(token) > MAX_TOKEN_LENGTH or not token.isascii():
                raise jwt.DecodeError
            if self.issuer and jwt.get_unverified_header(token).get("alg") != "HS256":
                user, expires_at = await self.issuer.identify(token)
                return Caller(user, expires_at)
            checked: Any = jwt.decode(token, self._key, issuer=tokens.ISSUER)
            claims = msgspec.convert(checked, Claims)
        except jwt.ExpiredSignatureError:
            raise UnauthenticatedError("the token has expired; get a new one", code="expired_token") from None
        except (jwt.PyJWTError, msgspec.ValidationError, RecursionError) as error:
            # The library's own text may quote the token.
            message = f"the token is not valid for this gateway ({type(error).__name__}); get a new one"
            raise UnauthenticatedError(message) from None
        return Caller(User(claims.sub, claims.roles), claims.exp, claims.jti, claims.only)
