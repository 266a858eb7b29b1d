"""Between gRPC's messages and the structs that every other edge uses. Fields pair up by name."""

import math
from typing import Any

import msgspec
from google.protobuf import struct_pb2
from google.protobuf.message import Message

from hyperframes.gateway import hyperframes_pb2 as pb
from hyperframes.gateway.endpoints import decode_json
from hyperframes.protocol import wire
from hyperframes.protocol.errors import RejectedError
from hyperframes.protocol.frames import moment
from hyperframes.sdk.client_link import Event

_EXACT = "_json"
_VALUE_DEPTH = 30
"""A level of JSON is up to three of protobuf's, whose parsers stop at a hundred."""
_LARGEST_EXACT = 2**53


def fields_of(request: Message) -> dict[str, Any]:
    """The fields that are set, with JSON values in plain form under the name without `_json`."""
    fields: dict[str, Any] = {}
    for field, value in request.ListFields():
        if field.name.endswith(_EXACT):
            fields[field.name.removesuffix(_EXACT)] = decode_json(value.encode(), Any, field.name)
        else:
            fields[field.name] = _plain(value)
    return fields


def checked[T](value: Any, shape: type[T]) -> T:
    try:
        return msgspec.convert(value, shape)
    except msgspec.ValidationError as error:
        raise RejectedError(f"the request does not fit: {str(error)[:500]}", code="bad_request") from error


def message_of[M: Message](kind: type[M], view: msgspec.Struct) -> M:
    message = kind()
    _fill(message, msgspec.structs.asdict(view))
    return message


def event_message(event: Event) -> pb.Event:
    data = dict(event)
    head = {name: data.pop(name, None) for name in ("id", "type", "run_id")}
    head |= {"at": moment(data.pop("at")), "activity_id": data.pop("activityId", None)}
    message = pb.Event()
    _fill(message, head | {"data": data})
    return message


def _fill(message: Message, values: dict[str, Any]) -> None:
    fields = message.DESCRIPTOR.fields_by_name
    for name, value in values.items():
        if name + _EXACT in fields:
            setattr(message, name + _EXACT, wire.to_json(value).decode())
            try:
                _write(getattr(message, name), value, _VALUE_DEPTH)
            except OverflowError:
                message.ClearField(name)
        elif value is None or name not in fields:
            continue
        elif isinstance(value, msgspec.Struct):
            _fill(getattr(message, name), msgspec.structs.asdict(value))
        elif isinstance(value, dict):
            getattr(message, name).update(value)
        elif isinstance(value, list | tuple):
            items = getattr(message, name)
            for item in value:
                _fill(items.add(), msgspec.structs.asdict(item)) if fields[
                    name
                ].message_type else items.append(item)
        else:
            setattr(message, name, value)


def _write(target: struct_pb2.Value, value: Any, depth: int) -> None:
    """Raises OverflowError for what a Value cannot hold exactly."""
    if depth < 0 or (type(value) is int and abs(value) > _LARGEST_EXACT):
        raise OverflowError
    if isinstance(value, dict):
        target.struct_value.SetInParent()
        for key, item in value.items():
            _write(target.struct_value.fields[key], item, depth - 1)
    elif isinstance(value, list):
        target.list_value.SetInParent()
        for item in value:
            _write(target.list_value.values.add(), item, depth - 1)
    elif value is None:
        target.null_value = struct_pb2.NULL_VALUE
    else:
        setattr(target, {str: "string_value", bool: "bool_value"}.get(type(value), "number_value"), value)


def _plain(value: Any) -> Any:
    if isinstance(value, struct_pb2.Value):
        kind = value.WhichOneof("kind")
        return None if kind in (None, "null_value") else _plain(getattr(value, str(kind)))
    if isinstance(value, struct_pb2.Struct):
        return {key: _plain(item) for key, item in value.fields.items()}
    if isinstance(value, struct_pb2.ListValue):
        return [_plain(item) for item in value.values]
    if isinstance(value, float):
        if not math.isfinite(value):
            raise RejectedError("JSON has no infinite numbers and no NaN", code="bad_request")
        return int(value) if value.is_integer() and abs(value) <= _LARGEST_EXACT else value
    return value
