"""The OpenAPI 3.1 description of the endpoints, made from their handlers' annotations."""

import inspect
import re
from http import HTTPStatus
from typing import Annotated, Any, get_args, get_origin

import msgspec
from starlette.responses import Response

from hyperframes.gateway import problems
from hyperframes.gateway.endpoints import Endpoint
from hyperframes.protocol import api

Json = dict[str, Any]

_JSON = "application/json"
_BINARY = {"type": "string", "format": "binary"}
_EVENT = {
    "type": "object",
    "description": "One server-sent event. Its data is a JSON object, which repeats the id and the type.",
    "properties": {name: {"type": "string"} for name in ("id", "event", "data")},
}
_SENDING = {
    "Idempotency-Key": "With the same key a request does its work once. With another body it is a 409.",
    "traceparent": "A W3C trace context, which every frame of the request carries on.",
}


def describe(endpoints: list[Endpoint]) -> Json:
    shapes = [api.Problem]
    for each in endpoints:
        shapes += [each.types.get("body", Any), _answer_shape(each), *(f.type for f in _query_fields(each))]
    found, components = msgspec.json.schema_components(shapes, ref_template="#/components/schemas/{name}")
    schemas = dict(zip(map(repr, shapes), found, strict=True))
    paths: dict[str, Json] = {}
    for each in endpoints:
        paths.setdefault(re.sub(r":\w+}", "}", each.path), {})[each.method.lower()] = _operation(
            each, schemas
        )
    document = {
        "openapi": "3.1.0",
        "info": {"title": "HyperFrames", "version": "1"},
        "security": [{"bearer": []}],
        "paths": paths,
        "components": {
            "schemas": components,
            "securitySchemes": {"bearer": {"type": "http", "scheme": "bearer", "bearerFormat": "JWT"}},
        },
    }
    # Patterns in JSON Schema are JavaScript's, where `$` is what Python writes as `\Z`.
    return msgspec.json.decode(msgspec.json.encode(document).replace(rb'\\Z"', b'$"'), type=Json)


def _operation(each: Endpoint, schemas: dict[str, Json]) -> Json:
    summary, _, description = (inspect.getdoc(each.handler) or "").partition("\n")
    answer = schemas[repr(_answer_shape(each))]
    if each.produces:
        answer = _EVENT if each.produces == "text/event-stream" else _BINARY
    content = {each.produces or _JSON: {"schema": answer}}
    failure = {problems.MEDIA_TYPE: {"schema": schemas[repr(api.Problem)]}}
    operation: Json = {
        "operationId": each.handler.__name__,
        "summary": summary,
        "description": description.strip(),
        "parameters": _parameters(each, schemas),
        "responses": {
            **{
                str(code): {"description": HTTPStatus(code).phrase, "content": content}
                for code in each.statuses
            },
            "default": {"description": "An error, with a stable `code`.", "content": failure},
        },
    }
    if each.consumes:
        operation["requestBody"] = {"required": True, "content": {each.consumes: {"schema": _BINARY}}}
    elif "body" in each.types:
        operation["requestBody"] = {"content": {_JSON: {"schema": schemas[repr(each.types["body"])]}}}
    return operation | ({"security": []} if each.public else {})


def _parameters(each: Endpoint, schemas: dict[str, Json]) -> list[Json]:
    text = {"type": "string"}
    parameters: list[Json] = [
        {"name": name, "in": "path", "required": True, "schema": text}
        for name in re.findall(r"{(\w+)", each.path)
    ]
    for field in _query_fields(each):
        schema = schemas[repr(field.type)]
        # A query cannot say null; the parameter is left out instead.
        schema = next((kind for kind in schema.get("anyOf", ()) if kind != {"type": "null"}), schema)
        default = {} if field.default in (msgspec.NODEFAULT, None) else {"default": field.default}
        parameters.append(
            {"name": field.encode_name, "in": "query", "required": field.required, "schema": schema | default}
        )
    if each.idempotent:
        parameters += [
            {"name": name, "in": "header", "description": about, "schema": text}
            for name, about in _SENDING.items()
        ]
    return parameters


def _query_fields(each: Endpoint) -> tuple[msgspec.structs.FieldInfo, ...]:
    return msgspec.structs.fields(each.types["query"]) if "query" in each.types else ()


def _answer_shape(each: Endpoint) -> Any:
    """A handler that makes its own JSON response says what is in it as `Annotated[Response, Shape]`."""
    shape = each.types.get("return", Any)
    if get_origin(shape) is Annotated and get_args(shape)[0] is Response:
        return get_args(shape)[1]
    return Any if inspect.isclass(shape) and issubclass(shape, Response) else shape
