"""Versions of workflow and rule files that were published from the console. They lie over the project's own.

Each is a note that the gateway signed in an admin's name. Its record is also appended to a stream of its own,
whose sequence orders the versions, so a router finds them at start without the auditor and no retention
policy can erase one. The core services read that stream; others ask a router for it.
"""

from typing import TYPE_CHECKING, Annotated, Final, Literal

import msgspec
import nats.errors
from msgspec import Meta, Struct
from nats.js.errors import APIError, NotFoundError

from hyperframes.protocol import names
from hyperframes.protocol.errors import ForbiddenError, UnavailableError
from hyperframes.protocol.frames import VerifiedFrame

if TYPE_CHECKING:
    from hyperframes.sdk.node import Node

STREAM: Final = "HF_PUBLISHED"
SUBJECT: Final = "hf.published"
SKILL: Final = "publish"
READERS: Final = (names.ROUTER, names.ENGINE, names.GATEWAY, names.LOCAL)
MAX_TEXT_LENGTH: Final = 400_000

FilePath = Annotated[str, Meta(pattern=r"(?i)^(?-i:workflows|rules)/\w[\w .-]{0,99}\.(yaml|yml|json)\Z")]


class Publication(Struct, frozen=True):
    """The payload of the note."""

    v: Literal[1]
    sequence: Annotated[int, Meta(ge=1)]
    """Its place in the stream. It was checked against all before it, so it may take no other."""
    path: FilePath
    text: str | None
    """Null withdraws what was published, which puts the project's own file back in force."""
    comment: str
    file_hash: str | None
    """Of the file that it was laid over, to tell when that has changed since."""


class Published(Struct, frozen=True):
    what: Publication
    by: str
    at: int
    frame_id: str


def published_in(note: VerifiedFrame) -> Published:
    header, user = note.header, note.seal.user
    if (header.kind, header.sender, header.skill) != (
        "note",
        names.GATEWAY,
        SKILL,
    ) or "admin" not in user.roles:
        raise ForbiddenError("only an admin may publish, through the gateway", code="forbidden_role")
    what = msgspec.json.decode(note.body, type=Publication)
    return Published(what, user.id, note.seal.received_at, header.frame_id)


async def stored(node: Node, sequence: int) -> bytes:
    """The record at this place in the stream, or no bytes past its end."""
    if node.name not in names.CORE:
        return (await node.call(names.ROUTER, "published", sequence)).body
    try:
        return (await node.js.get_msg(STREAM, sequence)).data or b""
    except NotFoundError:
        return b""
    except (APIError, nats.errors.Error, TimeoutError) as error:
        raise UnavailableError("the published versions cannot be read; see `hyperframes status`") from error


class Publications:
    def __init__(self, node: Node) -> None:
        self.history: list[Published] = []
        self._node = node

    async def read(self) -> dict[str, bytes]:
        """The text that is published now, by path. Only what is new is fetched."""
        while data := await stored(self._node, len(self.history) + 1):
            self.history.append(published_in(self._node.open(data)[0]))
        latest = {each.what.path: each.what.text for each in self.history}
        return {path: text.encode() for path, text in latest.items() if text is not None}
