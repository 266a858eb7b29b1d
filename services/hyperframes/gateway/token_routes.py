"""Who the caller is, and the tokens that an admin gives to other services."""

import time

from msgspec import Struct

from hyperframes.gateway import revocations
from hyperframes.gateway.endpoints import Visit, endpoint
from hyperframes.protocol import tokens
from hyperframes.protocol.errors import RejectedError
from hyperframes.protocol.tokens import IssuedToken, NewToken, Revocation, Scope
from hyperframes.protocol.wire import Scalar


class Me(Struct, frozen=True):
    id: str
    roles: tuple[str, ...]
    role: str | None
    expires_at: int
    token_id: str | None
    only: Scope | None


@endpoint("GET", "/v1/me", limited=True)
async def get_caller(visit: Visit) -> Me:
    """Say whom the token stands for."""
    caller, user = visit.caller, visit.user
    return Me(user.id, user.roles, user.role, int(caller.expires_at), caller.token_id, caller.scope)


@endpoint("POST", "/v1/tokens", statuses=(201,))
async def issue_token(visit: Visit, body: NewToken) -> IssuedToken:
    """Give a service a token that is limited to named skills or workflows. For admins."""
    visit.require_admin()
    if not body.skills and not body.workflows:
        # With an unlimited token in another's name, an admin could sign that person's decisions.
        message = "name its skills or workflows; only who holds the token secret can make a person's token"
        raise RejectedError(message, code="bad_request")
    issued = tokens.issue(visit.gateway.sign_in.secret, body, now_seconds=int(time.time()))
    facts: dict[str, Scalar] = {
        "token_id": issued.token_id,
        "for": body.user,
        "expires_at": issued.expires_at,
    }
    await revocations.record(visit.node, "token_issued", visit.user, facts)
    return issued


@endpoint("POST", "/v1/revocations")
async def revoke_token(visit: Visit, body: Revocation) -> Revocation:
    """Revoke a token on every replica, for good. For admins."""
    visit.require_admin()
    await visit.gateway.sign_in.revocations.revoke(body.token_id, visit.user)
    return body
