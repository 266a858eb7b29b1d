"""Revoked tokens. Each is a note in the ledger, so it outlives any gateway and every replica finds it.

A replica accepts no revocable token until it has read the notes once. After that it hears of a revocation at
once from the replica that took it, and within seconds from the auditor if that word was lost.
"""

import asyncio
from secrets import token_hex

from hyperframes.protocol import compose, names, wire
from hyperframes.protocol.calls import Call
from hyperframes.protocol.errors import HyperFramesError, UnavailableError
from hyperframes.protocol.lookups import SearchQuery
from hyperframes.protocol.wire import User
from hyperframes.sdk.bus import now
from hyperframes.sdk.ledger import Ledger
from hyperframes.sdk.node import Node

_REVOKED = "token_revoked"
_REFRESH_SECONDS = 3.0
_FIRST_READ_SECONDS = 10.0


async def record(node: Node, skill: str, by: User, metadata: dict[str, wire.Scalar]) -> None:
    """Put on record what an admin did to a token."""
    note = compose.root(
        node.name, seed=token_hex(16), receiver=node.name, skill=skill, payload=b"{}", now=now(), kind="note"
    )
    note.header.user, note.header.metadata = by, metadata
    await node.send(note)


class Revocations:
    def __init__(self, node: Node) -> None:
        self.revoked: set[str] = set()
        self._node = node
        self._loaded = asyncio.Event()

    async def revoke(self, token_id: str, by: User) -> None:
        await record(self._node, _REVOKED, by, {"token_id": token_id})
        self.revoked.add(token_id)
        self._node.tell(names.GATEWAY, _REVOKED, token_id)

    async def loaded(self) -> None:
        try:
            await asyncio.wait_for(self._loaded.wait(), _FIRST_READ_SECONDS)
        except TimeoutError:
            message = (
                "revoked tokens cannot be read, as the auditor does not answer; see `hyperframes status`"
            )
            raise UnavailableError(message, code="auditor_down") from None

    async def follow(self) -> None:
        await self._node.hear(self._told)
        since = None
        while True:
            began = now() + self._node.clock_offset_ms
            query = SearchQuery(kind="note", sender=names.GATEWAY, skill=_REVOKED, since=since, limit=1000)
            try:
                async for note in Ledger(self._node).each(query):
                    self.revoked.add(str(note.header.metadata["token_id"]))
            except HyperFramesError as error:
                self._node.log.warning("revocations_unread", code=error.code)
            else:
                # Routers' clocks differ, and a note is timed before it is stored.
                since = began - 5 * wire.MAX_SKEW_MS
                self._loaded.set()
            await asyncio.sleep(_REFRESH_SECONDS if self._loaded.is_set() else 0.2)

    def _told(self, call: Call) -> None:
        if call.sender == names.GATEWAY and call.op == _REVOKED:
            self.revoked.add(call.args(str))
