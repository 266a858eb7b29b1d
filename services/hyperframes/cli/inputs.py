"""What a user types after an option: JSON, and named files. All of it is checked before anything starts."""

import json
import math
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from hyperframes.protocol import wire
from hyperframes.protocol.errors import RejectedError
from hyperframes.protocol.storage import MAX_ARTIFACT_BYTES

_MOST_BYTES = 8 * wire.MAX_PAYLOAD_BYTES


def read_json(text: str, option: str) -> Any:
    """JSON as typed, or from a file as `@FILE`, or from standard input as `@-`."""
    what = f"{option} {text}" if text.startswith("@") else option
    try:
        source = _content(text[1:], option) if text.startswith("@") else text
        value = json.loads(source, parse_float=_finite, parse_constant=_finite, object_pairs_hook=_object)
        size = len(wire.to_json(value))
    except json.JSONDecodeError as error:
        remedy = 'write it as \'{"name": "value"}\', with double quotes inside, or as @FILE'
        place = f"line {error.lineno}, column {error.colno}"
        raise _bad(f"{what} is not valid JSON ({error.msg} at {place}); {remedy}") from None
    except UnicodeError:
        raise _bad(f"{what} is not valid JSON, as it is not Unicode text; save it as UTF-8") from None
    except ValueError as error:
        raise _bad(f"{what} is not valid JSON: {error}") from None
    except RecursionError:
        raise _bad(f"{what} may nest {wire.MAX_PAYLOAD_DEPTH} deep") from None
    if size > wire.MAX_PAYLOAD_BYTES:
        raise _too_large(option)
    return value


def read_files(pairs: Sequence[str], given: Any) -> dict[str, Path]:
    """`NAME=PATH` pairs, each a file that can be read and whose name the input does not have already."""
    if pairs and not isinstance(given, dict):
        raise _bad("with --file the input must be a JSON object, as each file becomes a field of it")
    files: dict[str, Path] = {}
    for pair in pairs:
        name, _, place = (part.strip() for part in pair.partition("="))
        if not name or not place:
            raise _bad(f"write --file as NAME=PATH, such as --file ledger=spend.csv; {pair!r} is not")
        if name in files or name in given:
            raise _bad(f"{name!r} is given twice; keep either that --file or the other")
        files[name] = path = _readable(place, f"--file {name}")
        if path.stat().st_size > MAX_ARTIFACT_BYTES:
            raise _bad(f"{path} is over the limit of {MAX_ARTIFACT_BYTES:,} bytes; split it")
    return files


def _readable(place: str, option: str) -> Path:
    path = Path(place)
    try:
        path = path.expanduser()
        if not path.is_fifo():
            path.open("rb").close()
    except (OSError, RuntimeError) as error:
        cause = getattr(error, "strerror", None) or error
        raise _bad(f"{option}: cannot read {place} ({cause}); check the path") from None
    return path


def _content(place: str, option: str) -> bytes:
    with sys.stdin.buffer if place == "-" else _readable(place, option).open("rb") as file:
        content = file.read(_MOST_BYTES + 1)
    if len(content) > _MOST_BYTES:
        raise _too_large(option)
    return content


def _finite(text: str) -> float:
    if not math.isfinite(number := float(text)):
        raise ValueError(f"{text[:40]} is not a finite number; write null or a string")
    return number


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    fields: dict[str, Any] = {}
    for name, value in pairs:
        if name in fields:
            raise ValueError(f"it has the field {name[:80]!r} twice; keep one")
        fields[name] = value
    return fields


def _too_large(option: str) -> RejectedError:
    return _bad(f"{option} may have {wire.MAX_PAYLOAD_BYTES:,} bytes; pass bulk data with --file")


def _bad(message: str) -> RejectedError:
    return RejectedError(message, code="bad_input")
