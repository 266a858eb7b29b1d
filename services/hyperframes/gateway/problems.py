"""Errors as HTTP shows them."""

from http import HTTPStatus

from starlette.responses import Response

from hyperframes.gateway.sign_in import UnauthenticatedError
from hyperframes.protocol import wire
from hyperframes.protocol.api import Problem
from hyperframes.protocol.errors import HyperFramesError

MEDIA_TYPE = "application/problem+json"

_BY_KIND = {"rejected": 400, "forbidden": 403, "not_found": 404, "conflict": 409, "unavailable": 503}
_BY_CODE = {
    "method_not_allowed": 405,
    "oversized_body": 413,
    "oversized_frame": 413,
    "oversized_artifact": 413,
    "unsupported_media_type": 415,
    "protocol_violation": 422,
    "requirement_not_met": 422,
    "unknown_workflow": 422,
    "unknown_receiver": 422,
    "unknown_skill": 422,
    "rate_limited": 429,
    "gateway_failed": 500,
}


def status_of(error: HyperFramesError) -> int:
    return 401 if isinstance(error, UnauthenticatedError) else _BY_CODE.get(error.code, _BY_KIND[error.kind])


def problem(error: HyperFramesError) -> Response:
    status = status_of(error)
    headers = {"WWW-Authenticate": "Bearer"} if status == 401 else {}
    if error.retryable:
        headers["Retry-After"] = "1"
    body = Problem(
        title=HTTPStatus(status).phrase,
        status=status,
        detail=error.message,
        code=error.code,
        retryable=error.retryable,
    )
    return Response(wire.to_json(body), status, headers, MEDIA_TYPE)
