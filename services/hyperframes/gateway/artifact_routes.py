"""Files in and out. They stream through a few chunks at a time, whatever their size."""

import re
from typing import Annotated
from urllib.parse import quote

from msgspec import Meta, Struct
from starlette.responses import Response, StreamingResponse

from hyperframes.gateway.endpoints import Visit, endpoint
from hyperframes.protocol import api
from hyperframes.protocol.errors import RejectedError
from hyperframes.protocol.storage import MAX_ARTIFACT_BYTES, ArtifactInfo
from hyperframes.protocol.wire import Text

_BYTES = "application/octet-stream"
# What curl and others send when they were not told.
_SAYS_NOTHING = ("", _BYTES, "application/x-www-form-urlencoded")
# A browser never runs these. Any other type, HTML and SVG among them, goes out as plain bytes.
_HARMLESS = re.compile(
    r"(application/(pdf|json|zip)|image/(png|jpeg|gif|webp)|text/(csv|plain|markdown))(;.*)?"
)


class Upload(Struct, frozen=True):
    name: Annotated[str, Meta(max_length=255, description="The file's name, such as ledger.csv.")]
    media_type: Annotated[Text, Meta(description="By default Content-Type, or what the name suggests.")] = ""


class Download(Struct, frozen=True):
    run_id: Annotated[Text, Meta(description="For another's file, the run or task that shows it to you.")] = (
        ""
    )


@endpoint("POST", "/v1/artifacts", limited=True, consumes=_BYTES, statuses=(201,))
async def upload_artifact(visit: Visit, query: Upload) -> ArtifactInfo:
    """Store the body as a file. Put the answer anywhere in a run's input or a frame's payload."""
    headers = visit.request.headers
    sent_as = headers.get("content-type", "").partition(";")[0].strip().lower()
    if sent_as == "multipart/form-data":
        message = "send the file itself as the body and not in a form, as with curl --data-binary @FILE"
        raise RejectedError(message, code="unsupported_media_type")
    if int(headers.get("content-length", 0)) > MAX_ARTIFACT_BYTES:
        raise RejectedError(
            f"a file may have {MAX_ARTIFACT_BYTES:,} bytes; split it", code="oversized_artifact"
        )
    media_type = query.media_type or (api.media_type_of(query.name) if sent_as in _SAYS_NOTHING else sent_as)
    return await visit.direct.upload(visit.request.stream(), query.name, media_type)


@endpoint("GET", "/v1/artifacts/{artifact_id}", limited=True, produces="*/*")
async def download_artifact(visit: Visit, artifact_id: str, query: Download) -> Response:
    """Download a file. If it is not what was stored, the answer breaks off before its end."""
    info, content = await visit.direct.open(artifact_id, query.run_id)
    headers = {
        "Content-Type": info.media_type
        if info.media_type.isascii() and _HARMLESS.fullmatch(info.media_type)
        else _BYTES,
        "Content-Length": str(info.size),
        "Content-Disposition": attachment(info.name),
        "Content-Security-Policy": "sandbox; default-src 'none'",
        "ETag": f'"{info.sha256}"',
    }
    return StreamingResponse(() if visit.request.method == "HEAD" else content, headers=headers)


def attachment(name: str) -> str:
    """A Content-Disposition that saves under this name, whatever the name holds."""
    name = api.safe_name(name)
    plain = re.sub(r"[^A-Za-z0-9._ -]", "_", name)
    return f"attachment; filename=\"{plain}\"; filename*=UTF-8''{quote(name, safe='')}"
