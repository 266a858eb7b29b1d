"""Artifacts: files that travel by reference, streamed to and from the memory service a chunk at a time."""

import asyncio
from collections import deque
from collections.abc import AsyncIterable, AsyncIterator
from hashlib import sha256
from pathlib import Path
from secrets import token_hex

from hyperframes.protocol import ids, names
from hyperframes.protocol.calls import Call
from hyperframes.protocol.errors import RejectedError
from hyperframes.protocol.frames import VerifiedHeader
from hyperframes.protocol.storage import (
    CHUNK_BYTES,
    MAX_ARTIFACT_BYTES,
    ArtifactInfo,
    Manifest,
    ReadArtifact,
    WriteChunk,
)
from hyperframes.protocol.wire import User
from hyperframes.sdk.node import Node

_CHUNKS_IN_FLIGHT = 4
_PATIENCE_SECONDS = 30.0


async def chunks_of(source: bytes | Path) -> AsyncIterator[bytes]:
    if isinstance(source, bytes):
        for start in range(0, len(source), CHUNK_BYTES):
            yield source[start : start + CHUNK_BYTES]
        return
    with source.open("rb") as file:
        while chunk := await asyncio.to_thread(file.read, CHUNK_BYTES):
            yield chunk


class ArtifactStore:
    """The memory service's artifacts as one caller sees them: an agent under its task, or a user."""

    def __init__(self, node: Node, *, task: VerifiedHeader | None = None, user: User | None = None) -> None:
        self._node, self._user = node, user
        self._grant = task.sealed if task else None
        self._context_id = task.header.context_id if task else ""

    async def put(
        self,
        content: AsyncIterable[bytes],
        *,
        name: str,
        media_type: str,
        roles: list[str] | None = None,
        agents: list[str] | None = None,
    ) -> ArtifactInfo:
        artifact_id = ids.artifact_prefix(self._node.name, self._context_id) + token_hex(16)
        digest, size = sha256(), 0
        writing: deque[asyncio.Task[Call]] = deque()
        try:
            async for chunk in _evenly(content):
                if size + len(chunk) > MAX_ARTIFACT_BYTES:
                    message = f"{name} is over the limit of {MAX_ARTIFACT_BYTES:,} bytes; split it"
                    raise RejectedError(message, code="oversized_artifact")
                writing.append(self._start("write", WriteChunk(artifact_id, size // CHUNK_BYTES), chunk))
                digest.update(chunk)
                size += len(chunk)
                if len(writing) >= _CHUNKS_IN_FLIGHT:
                    await writing.popleft()
            while writing:
                await writing.popleft()
        finally:
            _abandon(writing)
        info = ArtifactInfo(artifact_id, name, media_type, size, digest.hexdigest(), roles, agents)
        await self._start("commit", info)
        return info

    async def stat(self, artifact_id: str, *, as_role: str | None = None, shown: bool = False) -> Manifest:
        """Raises unless the caller may read the artifact."""
        return (await self._start("stat", ReadArtifact(artifact_id, 0, as_role, shown))).args(Manifest)

    async def stream(
        self,
        artifact_id: str,
        *,
        expected: str | None = None,
        as_role: str | None = None,
        shown: bool = False,
    ) -> AsyncIterator[bytes]:
        """The content. If its SHA-256 is not the `expected` or stored one, the last chunk is withheld."""
        first = await self._start("read", ReadArtifact(artifact_id, 0, as_role, shown))
        info, chunk = first.args(ArtifactInfo), first.body
        digest, count = sha256(chunk), -(-info.size // CHUNK_BYTES)
        reading: deque[asyncio.Task[Call]] = deque()
        try:
            for index in range(1, count):
                for ahead in range(index + len(reading), min(index + _CHUNKS_IN_FLIGHT, count)):
                    reading.append(self._start("read", ReadArtifact(artifact_id, ahead, as_role, shown)))
                yield chunk
                chunk = (await reading.popleft()).body
                digest.update(chunk)
        finally:
            _abandon(reading)
        if digest.hexdigest() != (expected or info.sha256):
            raise RejectedError(
                f"{artifact_id} does not have the hash that was signed", code="altered_artifact"
            )
        yield chunk

    def _start(self, op: str, args: object, body: bytes = b"") -> asyncio.Task[Call]:
        return asyncio.create_task(
            self._node.call(
                names.MEMORY,
                f"artifact.{op}",
                args,
                body=body,
                user=self._user,
                grant=self._grant,
                patience=_PATIENCE_SECONDS,
            )
        )


async def _evenly(content: AsyncIterable[bytes]) -> AsyncIterator[bytes]:
    buffer = bytearray()
    async for piece in content:
        buffer += piece
        while len(buffer) >= CHUNK_BYTES:
            yield bytes(buffer[:CHUNK_BYTES])
            del buffer[:CHUNK_BYTES]
    if buffer:
        yield bytes(buffer)


def _abandon(tasks: deque[asyncio.Task[Call]]) -> None:
    for task in tasks:
        if not task.cancel() and not task.cancelled():
            task.exception()
