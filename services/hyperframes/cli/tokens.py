"""`token`: make a bearer token, or revoke one."""

import time
from base64 import urlsafe_b64decode
from datetime import UTC, datetime
from typing import Annotated

import msgspec
import typer

from hyperframes.cli.connection import connect
from hyperframes.cli.display import Json, print_json, say, when
from hyperframes.protocol import names, tokens
from hyperframes.protocol.errors import RejectedError
from hyperframes.protocol.tokens import Claims, IssuedToken, NewToken, Revocation
from hyperframes.sdk.settings import TOKEN_SECRET, Settings


def token(
    user: Annotated[str | None, typer.Argument(help="Whom the token stands for.")] = None,
    role: Annotated[
        list[str] | None, typer.Option(help="admin, analyst, auditor, operator, or your own.")
    ] = None,
    skill: Annotated[list[str] | None, typer.Option(help="Limit it to emitting to this skill.")] = None,
    workflow: Annotated[list[str] | None, typer.Option(help="Limit it to starting this workflow.")] = None,
    expires: Annotated[str, typer.Option(metavar="DURATION", help="Such as 15m, 12h or 90d.")] = "30d",
    revoke: Annotated[str | None, typer.Option(metavar="TOKEN|ID", help="Revoke a token for good.")] = None,
    as_json: Json = False,
) -> None:
    """Print a bearer token. Local commands act as an admin unless HYPERFRAMES_TOKEN holds another."""
    if (user is None) == (revoke is None):
        raise RejectedError("name a user, as in `hyperframes token ana --role analyst`, or give --revoke")
    if revoke is not None:
        revocation = Revocation(_id_of(revoke.strip()))
        with connect() as gateway:
            gateway.post("/v1/revocations", revocation, Revocation)
        return print_json(revocation) if as_json else say(f"Revoked {revocation.token_id}.")
    wanted = tokens.new_token(user or "", _each(role), _each(skill), _each(workflow), _seconds(expires))
    issued = _issue(wanted)
    until = when(datetime.fromtimestamp(issued.expires_at, UTC))
    say(f"Good until {until}. Revoke it with: hyperframes token --revoke {issued.token_id}")
    return print_json(issued) if as_json else print(issued.token)


def _issue(wanted: NewToken) -> IssuedToken:
    settings = Settings.of(names.GATEWAY)
    # The secret of a local stack that happens to be in this folder is no good to a gateway elsewhere.
    if settings.get("URL") and not (settings.get("TOKEN_SECRET") or settings.get("SECRETS")):
        with connect() as gateway:
            return gateway.post("/v1/tokens", wanted, IssuedToken)
    if settings.find_secret(TOKEN_SECRET) is None and not settings.get("SECRETS"):
        with connect():
            say("Made this project's keys.")
    return tokens.issue(settings.secret(TOKEN_SECRET), wanted, now_seconds=int(time.time()))


def _each(values: list[str] | None) -> list[str]:
    return [name.strip() for value in values or () for name in value.split(",")]


def _seconds(duration: str) -> int:
    from hyperframes.protocol.durations import parse_duration

    try:
        return max(round(parse_duration(duration).total_seconds()), 1)
    except ValueError as error:
        raise RejectedError(f"--expires: {error}", code="bad_input") from None


def _id_of(text: str) -> str:
    try:
        if text.count(".") == 2:
            text = msgspec.json.decode(urlsafe_b64decode(text.split(".")[1] + "=="), type=Claims).jti or ""
        token_id: str = msgspec.convert(text, tokens.TokenId)
    except ValueError:
        message = "--revoke takes a token that `hyperframes token` made, or its id, which begins with tok-"
        raise RejectedError(message, code="bad_input") from None
    return token_id
