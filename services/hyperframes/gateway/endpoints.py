"""Declaring an HTTP endpoint. Its handler's annotations drive both the checks on a request and the OpenAPI page.

A handler takes a `Visit`, its path parameters by name, and optionally a `query` (a Struct) and a JSON `body`.
It returns a value for JSON, or a Starlette response.
"""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any, get_type_hints

import msgspec
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from hyperframes.gateway.gateway import Gateway
from hyperframes.gateway.problems import problem
from hyperframes.gateway.sign_in import Caller, UnauthenticatedError
from hyperframes.protocol import api, wire
from hyperframes.protocol.errors import ForbiddenError, HyperFramesError, RejectedError
from hyperframes.protocol.wire import User
from hyperframes.sdk.client_direct import Direct
from hyperframes.sdk.client_link import Sending
from hyperframes.sdk.node import Node

MAX_BODY_BYTES = 4 * wire.MAX_PAYLOAD_BYTES
"""Leaves room for the indentation and escapes that a payload of the largest size may come with."""
_BODY_SECONDS = 60.0
_EVERY_ANSWER = ((b"x-content-type-options", b"nosniff"), (b"cache-control", b"no-store"))

Handler = Callable[..., Awaitable[Any]]


class Visit:
    """One request, and who makes it."""

    __slots__ = ("_caller", "gateway", "request")

    def __init__(self, gateway: Gateway, request: Request, caller: Caller | None) -> None:
        self.gateway, self.request, self._caller = gateway, request, caller

    @property
    def caller(self) -> Caller:
        if self._caller is None:
            raise UnauthenticatedError("this needs a token", code="no_token")
        return self._caller

    @property
    def user(self) -> User:
        return self.caller.user

    @property
    def node(self) -> Node:
        return self.gateway.node

    @property
    def direct(self) -> Direct:
        return self.gateway.direct(self.caller)

    @property
    def sending(self) -> Sending:
        headers = self.request.headers
        fresh = headers.get(api.FRESH_HEADER) == "true"
        return Sending(headers.get("idempotency-key"), fresh, headers.get("traceparent"))

    def require_admin(self) -> None:
        if "admin" not in self.user.roles:
            raise ForbiddenError("only an admin may do this", code="forbidden_role")


@dataclass(frozen=True, kw_only=True)
class Endpoint:
    method: str
    path: str
    handler: Handler
    types: dict[str, Any]
    limited: bool
    public: bool
    consumes: str | None
    produces: str | None
    idempotent: bool
    statuses: tuple[int, ...]


def endpoint(
    method: str,
    path: str,
    *,
    limited: bool = False,
    public: bool = False,
    consumes: str | None = None,
    produces: str | None = None,
    idempotent: bool = False,
    statuses: tuple[int, ...] = (200,),
) -> Callable[[Handler], Endpoint]:
    """`limited` also admits tokens that are limited to named skills, and `public` asks for no token at all.

    The rest is for the OpenAPI page: media types other than JSON, and whether an Idempotency-Key is honoured.
    """
    return lambda handler: Endpoint(
        method=method,
        path=path,
        handler=handler,
        types=get_type_hints(handler, include_extras=True),
        limited=limited,
        public=public,
        consumes=consumes,
        produces=produces,
        idempotent=idempotent,
        statuses=statuses,
    )


def json_response(value: Any, status: int = 200) -> Response:
    return Response(wire.to_json(value), status, media_type="application/json")


class Resource:
    """The ASGI application of one path."""

    def __init__(self, gateway: Gateway, endpoints: list[Endpoint]) -> None:
        self._gateway = gateway
        self._by_method = {each.method: each for each in endpoints}
        if "GET" in self._by_method:
            self._by_method.setdefault("HEAD", self._by_method["GET"])

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        with ExitStack() as allowance:
            try:
                response = await self._answer(Request(scope, receive), allowance)
            except ClientDisconnect:
                return
            except Exception as error:
                response = problem(self._gateway.explain(error))
            if response.status_code == 405:
                response.headers["Allow"] = ", ".join(self._by_method)
            named = {name for name, _ in response.raw_headers}
            response.raw_headers += [header for header in _EVERY_ANSWER if header[0] not in named]
            try:
                await response(scope, receive, send)
            except HyperFramesError as error:
                # The status has gone out, so the client learns of this from the body being cut short.
                self._gateway.node.log.warning("answer_cut_short", code=error.code)

    async def _answer(self, request: Request, allowance: ExitStack) -> Response:
        if (asked := self._by_method.get(request.method)) is None:
            raise RejectedError(f"use {' or '.join(self._by_method)} here", code="method_not_allowed")
        caller = None
        if not asked.public:
            caller = await self._gateway.sign_in.bearer(request.headers.get("authorization"))
            allowance.enter_context(self._gateway.admit(caller))
            if caller.scope and not asked.limited:
                raise ForbiddenError(
                    "this token is limited to named skills and workflows", code="limited_token"
                )
        arguments = dict(request.path_params)
        if "query" in asked.types:
            arguments["query"] = _read_query(request, asked.types["query"])
        if "body" in asked.types:
            arguments["body"] = decode_json(await _read_body(request), asked.types["body"], "the body")
        answer = await asked.handler(Visit(self._gateway, request, caller), **arguments)
        return answer if isinstance(answer, Response) else json_response(answer, asked.statuses[0])


def decode_json(data: bytes, shape: Any, what: str) -> Any:
    """No bytes at all stand for an object without fields."""
    try:
        return msgspec.json.decode(data or b"{}", type=shape)
    except msgspec.ValidationError as error:
        raise RejectedError(f"{what} does not fit: {str(error)[:500]}", code="bad_request") from error
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise RejectedError(f"{what} must be JSON in UTF-8: {error}", code="malformed_json") from error
    except RecursionError:
        raise RejectedError(
            f"{what} may nest {wire.MAX_PAYLOAD_DEPTH} deep", code="oversized_frame"
        ) from None


def _read_query(request: Request, shape: Any) -> Any:
    given = request.query_params.items() if request.scope["query_string"] else ()
    try:
        return msgspec.convert({name: value for name, value in given if value}, shape, strict=False)
    except msgspec.ValidationError as error:
        raise RejectedError(f"the query does not fit: {str(error)[:500]}", code="bad_request") from error


async def _read_body(request: Request) -> bytes:
    body = bytearray()
    try:
        async with asyncio.timeout(_BODY_SECONDS):
            if int(request.headers.get("content-length", 0)) <= MAX_BODY_BYTES:
                async for piece in request.stream():
                    body += piece
                    if len(body) > MAX_BODY_BYTES:
                        break
                else:
                    return bytes(body)
    except TimeoutError:
        raise RejectedError(
            f"the body did not arrive within {_BODY_SECONDS:.0f} s", code="bad_request"
        ) from None
    message = f"a JSON body may have {MAX_BODY_BYTES:,} bytes; upload bulk data to /v1/artifacts"
    raise RejectedError(message, code="oversized_body")
