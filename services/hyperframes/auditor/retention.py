"""The optional retention policy: contexts that have been quiet for HYPERFRAMES_RETENTION are forgotten."""

import asyncio

from hyperframes.auditor.erasure import CONTEXTS_AT_ONCE, Eraser
from hyperframes.auditor.follower import Follower
from hyperframes.protocol import names
from hyperframes.protocol.audits import Erase, Uploads, UploadsQuery
from hyperframes.protocol.errors import HyperFramesError, SetupError
from hyperframes.sdk.bus import now
from hyperframes.sdk.settings import Settings

_LONGEST_PAUSE_MS = 600_000
_SHORTEST_MS = 1000


def retention_ms(settings: Settings) -> int | None:
    if (text := settings.get("RETENTION")) is None:
        return None
    from hyperframes.protocol.durations import milliseconds, parse_duration

    try:
        return max(milliseconds(parse_duration(text)), _SHORTEST_MS)
    except ValueError as error:
        raise SetupError(f"HYPERFRAMES_RETENTION is {text!r}; {error}") from error


class Retention:
    def __init__(self, follower: Follower, eraser: Eraser, keep_ms: int) -> None:
        self._follower, self._index, self._node = follower, follower.index, follower.node
        self._eraser, self._keep_ms = eraser, keep_ms

    async def run(self) -> None:
        await asyncio.sleep(1)
        while True:
            try:
                await self._follower.catch_up()
                await self._contexts(now() - self._keep_ms)
                await self._unused_uploads(now() - self._keep_ms)
            except HyperFramesError as error:
                self._node.log.warning("retention_postponed", code=error.code)
            await asyncio.sleep(min(self._keep_ms / 4, _LONGEST_PAUSE_MS) / 1000)

    async def _contexts(self, before: int) -> None:
        where = "opens AND size AND time < ? AND (time, position) > (?, ?) ORDER BY time, position LIMIT ?"
        after = 0, 0
        while roots := self._index.rows(where, [before, *after, CONTEXTS_AT_ONCE], "unerased"):
            after = roots[-1].time, roots[-1].position
            contexts = {header.about or header.context_id for header in await self._eraser.headers(roots)}
            quiet = [each for each in contexts if all(row.time < before for row in self._index.family(each))]
            try:
                await self._eraser.erase(quiet, {"reason": "retention", "retention_ms": self._keep_ms})
            except HyperFramesError as error:
                if error.code != "erasure_pending":  # That one goes on by itself.
                    raise

    async def _unused_uploads(self, before: int) -> None:
        """An upload that a context holds goes with that context. These are the others."""
        for maker in (names.GATEWAY, names.LOCAL, *self._node.project.current.senders):
            cursor = f"uploads {maker}"
            while True:
                query = UploadsQuery(maker, self._index.cursor(cursor), before)
                uploads = (await self._node.call(names.MEMORY, "uploads", query, silence=10)).args(Uploads)
                if not uploads.artifact_ids:
                    break
                await self._follower.catch_up()
                if unused := [upload for upload in uploads.artifact_ids if not self._index.linked_to(upload)]:
                    await self._eraser.erase_stored(Erase({}, unused))
                self._index.advance(cursor, uploads.after)
