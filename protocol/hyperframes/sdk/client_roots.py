"""Making a client's root frames: whose they are, which artifacts they hand over, and what a repeat means.

An idempotency key seeds the frame's id together with the user, so the context id is the same on any later day.
The ledger's first record of that context is the request, and a repeat is answered from it.
"""

import asyncio
import re
from secrets import token_hex
from typing import Any

import msgspec

from hyperframes.protocol import api, compose, ids, wire
from hyperframes.protocol.compose import Draft
from hyperframes.protocol.errors import ConflictError, RejectedError
from hyperframes.protocol.frames import VerifiedFrame
from hyperframes.protocol.lookups import SearchQuery
from hyperframes.protocol.wire import User
from hyperframes.sdk.artifacts import ArtifactStore
from hyperframes.sdk.bus import now
from hyperframes.sdk.client_link import Sending, encode
from hyperframes.sdk.ledger import Ledger
from hyperframes.sdk.node import Node

_TRACEPARENT = re.compile(r"00-(?!0{32})[0-9a-f]{32}-(?!0{16})[0-9a-f]{16}-[0-9a-f]{2}")


class Roots:
    def __init__(self, node: Node, user: User | None) -> None:
        self._node, self._user = node, user

    async def draft(self, receiver: str, skill: str, payload: Any, sending: Sending) -> Draft:
        body, key = encode(payload), sending.key
        if len(body) > wire.MAX_PAYLOAD_BYTES:
            raise wire.oversized(len(body))
        seed = self._seed(key)
        if artifacts := ids.artifact_ids(body):
            await self._check_readable(artifacts)
        draft = compose.root(
            self._node.name, seed=seed, receiver=receiver, skill=skill, payload=body, now=now()
        )
        header = draft.header
        header.user, header.artifacts = self._user, artifacts
        if key is not None:
            header.idempotency_key, header.resent = header.context_id, not sending.fresh
        # As the W3C's trace context asks, one that is malformed is ignored and fails nothing.
        if sending.traceparent and _TRACEPARENT.fullmatch(sending.traceparent):
            header.traceparent = sending.traceparent
        return draft

    async def record(self, draft: Draft) -> str:
        """Put a request on record, unless its key has done so already. Gives the id of the one that counts."""
        header = draft.header
        if not header.resent:
            await self._node.submit(draft)
            return header.frame_id
        if (first := await self._first(header.context_id)) is None:
            await self._node.submit(draft)
            # Another request with this key may have come in between, and then that one counts.
            first = await self._first(header.context_id)
        if first is None:
            return header.frame_id
        if not _same_request(first, draft):
            message = "this idempotency key was used for a different request; use a new key for new work"
            raise ConflictError(message, code="idempotency_key_reused")
        return first.header.frame_id

    async def earlier(self, sending: Sending) -> VerifiedFrame | None:
        """The request that was first sent with this key."""
        return await self._first(ids.context_id(self._node.name, ids.digest(self._seed(sending.key))))

    def _seed(self, key: str | None) -> str:
        if key is None:
            return token_hex(16)
        return wire.to_json([self._user and self._user.id, api.checked_key(key)]).decode()

    async def _first(self, context_id: str) -> VerifiedFrame | None:
        found = [
            frame async for frame in Ledger(self._node).each(SearchQuery(context_id=context_id, root=True))
        ]
        # The search gives the newest first, and also finds decisions and signals about the context.
        return next((frame for frame in reversed(found) if frame.header.context_id == context_id), None)

    async def _check_readable(self, artifacts: tuple[str, ...]) -> None:
        if len(artifacts) > wire.MAX_ARTIFACTS:
            message = f"a request may name {wire.MAX_ARTIFACTS} artifacts; put more than that in an archive"
            raise RejectedError(message, code="oversized_frame")
        store = ArtifactStore(self._node, user=self._user)
        for outcome in await asyncio.gather(*map(store.stat, artifacts), return_exceptions=True):
            if isinstance(outcome, BaseException):
                raise outcome


def _same_request(first: VerifiedFrame, draft: Draft) -> bool:
    was, is_now = (
        (h.receiver, h.skill, h.version, h.metadata, h.about) for h in (first.header, draft.header)
    )
    erased = first.record.payload is None
    return was == is_now and (erased or _essence(first.body) == _essence(draft.payload))


def _essence(payload: bytes) -> bytes:
    """Neither the order of fields nor a new upload of the same file makes a different request."""
    value = wire.PAYLOAD.decode(payload)
    essence = msgspec.json.encode(value, order="sorted")
    for artifact in api.artifacts_in(value):
        essence = essence.replace(artifact.artifact_id.encode(), b"")
    return essence
