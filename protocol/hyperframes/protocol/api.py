"""What clients and the gateway exchange over HTTP, besides the views of `runs`."""

import mimetypes
import re
from collections.abc import Iterator, Mapping
from typing import Annotated, Any, Final

import msgspec
from msgspec import Meta, Struct, field

from hyperframes.protocol import storage, wire
from hyperframes.protocol.errors import (
    Failure,
    HyperFramesError,
    Kind,
    RejectedError,
    SetupError,
    UnavailableError,
)
from hyperframes.protocol.frames import Frame
from hyperframes.protocol.runs import Comment
from hyperframes.protocol.storage import ArtifactInfo
from hyperframes.protocol.wire import Text, Word

MAX_WAIT_SECONDS: Final = 3600
EMIT_WAIT_SECONDS: Final = 30
MAX_KEY_LENGTH: Final = 255
PROGRESS_EVENT: Final = "skill_progress"
FRESH_HEADER: Final = "Idempotency-Key-Fresh"
END_OF_LOG: Final = b": end"
"""The comment that closes the event stream of a run that has ended. A stream without it was cut short."""
NOT_A_GATEWAY: Final = "not_a_gateway"

_KINDS: Final[dict[int, Kind]] = {401: "forbidden", 403: "forbidden", 404: "not_found", 409: "conflict"}
_NOT_OUTAGES: Final = ("overloaded", "rate_limited", "circuit_open", "ledger_full", "store_full", "no_reply")
_SPILLED: Final = wire.to_json(storage.SPILLED)

Seconds = Annotated[float, Meta(ge=0, le=MAX_WAIT_SECONDS)]


class NewRun(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    workflow: Text
    input: Any = field(default_factory=dict)
    notify: Text | None = None


class NewFrame(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    receiver: Word
    skill: Word
    payload: Any = field(default_factory=dict)
    version: Word | None = None
    metadata: wire.Metadata = {}
    notify: Text | None = None


class Emitted(Struct, kw_only=True, frozen=True):
    """A request that is on record, and its replies so far."""

    frame_id: str
    context_id: str
    complete: bool
    """Every reply that is to be expected is here."""
    replies: list[Frame]
    run_id: str | None = None
    """With `notify`, the run that carries the request and delivers its result."""
    frame: Frame | None = None
    """The request itself, when it is read by its id."""


class Decision(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    operation: Text
    target: Text | None = None
    comment: Comment | None = None
    data: Any = None
    """The form's values; for INTERVENE_EXCEPTION, the activity's result. `form` and `result` mean the same."""
    form: Any = None
    result: Any = None
    shown_hash: Text | None = field(default=None, name="shownHash")
    """Refuse unless the task still shows what has this hash."""


class Cancellation(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    comment: Comment | None = None


class WorkflowInfo(Struct, frozen=True):
    id: str
    name: str | None
    description: str
    input_schema: dict[str, Any] | None


class WorkflowList(Struct, frozen=True):
    workflows: list[WorkflowInfo]


class Problem(Struct, kw_only=True, frozen=True):
    """An error as `application/problem+json` (RFC 9457). Programs should test its `code`."""

    title: str
    status: int
    detail: str
    code: str
    retryable: bool


def error_of(status: int, body: bytes) -> HyperFramesError:
    """The error that an HTTP answer stands for, whether the gateway wrote it or something in between."""
    try:
        problem = msgspec.json.decode(body, type=Problem)
    except msgspec.DecodeError, UnicodeDecodeError:
        branch = UnavailableError if status >= 500 or status == 429 else RejectedError
        message = f"the server answered HTTP {status}, and not as a gateway does; check HYPERFRAMES_URL"
        return branch(message, code=NOT_A_GATEWAY)
    kind = "unavailable" if problem.retryable else _KINDS.get(status, "rejected")
    return Failure(problem.code, problem.detail, problem.retryable, kind).error()


def decode_answer[T](body: bytes, shape: type[T]) -> T:
    try:
        return msgspec.json.decode(body, type=shape)
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        message = "the server did not answer as a gateway does; check HYPERFRAMES_URL"
        raise RejectedError(message, code=NOT_A_GATEWAY) from error


def event_in(line: bytes) -> dict[str, Any] | None:
    """The event on a whole line of a stream. The gateway writes each on one line, with its id and type."""
    whole = line.startswith(b"data:") and line.endswith(b"\n")
    return decode_answer(line[5:], dict[str, Any]) if whole else None


def is_outage(error: Exception) -> bool:
    """Whether it is worth riding out, as a restart is. Being told to slow down is for the caller to hear."""
    return not isinstance(error, UnavailableError) or error.code not in _NOT_OUTAGES


def unreachable(url: str, cause: str) -> UnavailableError:
    message = (
        f"cannot reach the gateway at {url} ({cause}); see `hyperframes status`, or check HYPERFRAMES_URL"
    )
    return UnavailableError(message, code="gateway_down")


def checked_url(url: str) -> str:
    if not re.fullmatch(
        r"https?://(?:[\w.-]+|\[[0-9a-f:]+\])(?::\d{1,5})?(?:/[\w./~%-]*)?", url.strip(), re.A | re.I
    ):
        raise SetupError("the gateway's address must look like https://host[:port]; correct HYPERFRAMES_URL")
    return url.strip().rstrip("/")


def checked_token(token: str) -> str:
    if not re.fullmatch(r"[!-~]+", token.strip()):
        raise SetupError("a token is one word, as `hyperframes token` prints it; correct HYPERFRAMES_TOKEN")
    return token.strip()


def checked_key(key: str) -> str:
    """An idempotency key, if it is one that an HTTP header carries unchanged."""
    if not (0 < len(key) <= MAX_KEY_LENGTH and key.isascii() and key.isprintable() and key == key.strip()):
        message = f"an idempotency key is 1 to {MAX_KEY_LENGTH} printable ASCII characters"
        raise RejectedError(f"{message}, with no space at either end", code="bad_request")
    return key


def media_type_of(name: str) -> str:
    media_type, compression = mimetypes.guess_type(name)
    return media_type if media_type and not compression else "application/octet-stream"


def safe_name(name: str) -> str:
    """An artifact's name as the name of a plain, visible file in one folder."""
    last = re.split(r"[/\\]", name.rstrip("/\\"))[-1]
    kept = "".join(c if c.isprintable() and c not in '<>:"|?*' else "_" for c in last).lstrip(". -")
    return kept.encode()[-200:].decode(errors="ignore").strip(". -") or "file"


def artifacts_in(value: Any) -> Iterator[ArtifactInfo]:
    """The artifacts that a JSON value refers to."""
    if isinstance(value, dict) and "artifact_id" in value:
        try:
            yield msgspec.convert(value, ArtifactInfo)
        except msgspec.ValidationError:
            return
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from artifacts_in(item)


def spills_in(value: Any) -> list[ArtifactInfo]:
    """The artifacts that stand in for results too large for a frame."""
    return list(_spills(value)) if _SPILLED in wire.to_json(value) else []


def _spills(value: Any) -> Iterator[ArtifactInfo]:
    if held := storage.spilled(value):
        yield from artifacts_in(held)
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _spills(item)


def unspill(value: Any, contents: Mapping[str, bytes]) -> Any:
    """The value with each of its spills replaced by the JSON that the artifact of that id holds."""
    held = storage.spilled(value)
    if isinstance(held, dict) and (content := contents.get(str(held.get("artifact_id")))) is not None:
        return wire.PAYLOAD.decode(content)
    if isinstance(value, dict):
        return {key: unspill(item, contents) for key, item in value.items()}
    return [unspill(item, contents) for item in value] if isinstance(value, list) else value
