"""The platform's own bearer tokens: JWTs signed with HS256 under the gateway's `token.secret`."""

import hmac
from base64 import urlsafe_b64encode
from collections.abc import Sequence
from secrets import token_hex
from typing import Annotated, Final

import msgspec
from msgspec import Meta, Struct

from hyperframes.protocol import wire
from hyperframes.protocol.errors import RejectedError
from hyperframes.protocol.wire import Text, Word

ISSUER: Final = "hyperframes"
DEFAULT_LIFETIME_SECONDS: Final = 30 * 86_400

UserId = Annotated[str, Meta(pattern=r"^(?!system:)[^\x00-\x1f\x7f]+\Z", max_length=256)]
"""`system:` names the platform's own services."""
Roles = Annotated[tuple[Word, ...], Meta(max_length=32)]
Names = Annotated[tuple[Text, ...], Meta(max_length=64)]
TokenId = Annotated[str, Meta(pattern=r"^tok-[0-9a-f]{32}\Z", max_length=36)]


class Scope(Struct, frozen=True):
    """All that a limited token may start."""

    skills: Names = ()
    workflows: Names = ()


class Claims(Struct, kw_only=True, frozen=True, omit_defaults=True):
    iss: str
    sub: UserId
    exp: int
    roles: Roles = ()
    jti: TokenId | None = None
    """What a revocation names. The short-lived token of a local command has none."""
    only: Scope | None = None


class NewToken(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    user: UserId
    roles: Roles = ()
    skills: Names = ()
    workflows: Names = ()
    lifetime_seconds: Annotated[int, Meta(ge=1, le=3650 * 86_400)] = DEFAULT_LIFETIME_SECONDS


class IssuedToken(Struct, frozen=True):
    token: str
    token_id: str
    expires_at: int
    """Seconds since the epoch."""


class Revocation(Struct, frozen=True, forbid_unknown_fields=True):
    token_id: TokenId


def sign(secret: str, claims: Claims) -> str:
    # PyJWT verifies these. It does not sign them, as importing it would cost each command a tenth of a second.
    signed = _segment(b'{"alg":"HS256","typ":"JWT"}') + b"." + _segment(wire.to_json(claims))
    return (signed + b"." + _segment(hmac.digest(secret.encode(), signed, "sha256"))).decode()


def issue(secret: str, wanted: NewToken, *, now_seconds: int) -> IssuedToken:
    token_id, expires_at = f"tok-{token_hex(16)}", now_seconds + wanted.lifetime_seconds
    scope = Scope(wanted.skills, wanted.workflows) if wanted.skills or wanted.workflows else None
    claims = Claims(iss=ISSUER, sub=wanted.user, exp=expires_at, roles=wanted.roles, jti=token_id, only=scope)
    return IssuedToken(sign(secret, claims), token_id, expires_at)


def new_token(
    user: str, roles: Sequence[str], skills: Sequence[str], workflows: Sequence[str], lifetime_seconds: int
) -> NewToken:
    """A request for a token, checked as the gateway will check its claims."""
    try:
        wanted = NewToken(user, tuple(roles), tuple(skills), tuple(workflows), lifetime_seconds)
        return msgspec.convert(msgspec.to_builtins(wanted), NewToken)
    except msgspec.ValidationError as error:
        remedy = "a user's name is one line of text that does not begin with `system:`"
        raise RejectedError(f"no token can be made of this ({error}); {remedy}", code="bad_request") from None


def _segment(data: bytes) -> bytes:
    return urlsafe_b64encode(data).rstrip(b"=")
