"""Finding the requests that nobody is working on any more.

There is no list to keep. A dead letter is a request in the ledger that failed or expired, and that nothing has
taken up since: an emit that was not resent, or the last attempt at a step for which its run still waits or has failed.
"""

import asyncio

import msgspec

from hyperframes.protocol import ids, names, runs
from hyperframes.protocol.dead_letters import DeadLetter, DeadLetterPage, DeadLettersQuery
from hyperframes.protocol.errors import Failure, NotFoundError
from hyperframes.protocol.frames import VerifiedFrame, moment
from hyperframes.protocol.lookups import SearchQuery, audits
from hyperframes.protocol.runs import RunQuery, RunView, TaskPage, TasksQuery
from hyperframes.protocol.wire import User
from hyperframes.sdk.bus import now
from hyperframes.sdk.ledger import Ledger
from hyperframes.sdk.node import Node

_DAY_MS = 86_400_000
_PLATFORM = User(f"system:{names.GATEWAY}", ("admin",))


def resend_seed(frame_id: str) -> str:
    """A request can be resent once, since its resend's id and context derive from its own."""
    return f"resend {frame_id}"


class DeadLetters:
    """For one request of one user. The auditor decides whose frames that user sees."""

    def __init__(self, node: Node, user: User) -> None:
        self._node, self._user = node, user
        self._visible, self._ledger = Ledger(node, user), Ledger(node, _PLATFORM)
        self._runs: dict[str, asyncio.Future[tuple[RunView | None, list[str]]]] = {}

    async def page(self, query: DeadLettersQuery) -> DeadLetterPage:
        search = SearchQuery(
            kind="request",
            receiver=query.receiver,
            unsettled=True,
            erased=False,
            since=now() - query.days * _DAY_MS,
            limit=query.limit,
            cursor=query.cursor,
        )
        requests, page = await self._visible.page(search)
        return DeadLetterPage(await self._among(requests), page.cursor)

    async def one(self, frame_id: str) -> tuple[DeadLetter, VerifiedFrame]:
        """The letter, and its request with the payload."""
        seen = ids.is_frame_id(frame_id) and await self._visible.frames([frame_id])
        whole = await self._ledger.frames([frame_id]) if seen else {}
        requests = [frame for frame in whole.values() if frame.record.payload is not None]
        for letter in await self._among(requests):
            payload = msgspec.Raw(requests[0].body) if self._sees_payloads(letter.user) else None
            return msgspec.structs.replace(letter, payload=payload), requests[0]
        raise NotFoundError(
            "this is not a dead letter of yours; it may have been answered or resent. See `hyperframes dead-letters`"
        )

    async def _among(self, frames: list[VerifiedFrame]) -> list[DeadLetter]:
        requests = [frame for frame in frames if _may_die(frame)]
        found = await self._ledger.replies([request.header.frame_id for request in requests])
        replies = {reply.header.parents[0].frame_id: reply for reply in found}
        letters = await asyncio.gather(*(self._letter(r, replies.get(r.header.frame_id)) for r in requests))
        return [letter for letter in letters if letter]

    async def _letter(self, request: VerifiedFrame, reply: VerifiedFrame | None) -> DeadLetter | None:
        header, seal = request.header, request.seal
        if not (reply.header.status == "error" if reply else (seal.expires_at or 0) < now()):
            return None
        error = msgspec.json.decode(reply.body, type=Failure | None) if reply else None
        run_id = confirm_id = None
        if seal.asker and seal.asker.name == names.ENGINE:
            address = seal.asker.correlation or ""
            run, confirm_ids = await self._run(address.partition("_")[0])
            confirm_id = next((task for task in confirm_ids if runs.comes_next(address, task)), None)
            if run is None or not (confirm_id or await self._ended_by(run, request, error)):
                return None
            run_id = run.run_id
        elif await self._was_resent(header.frame_id):
            return None
        return DeadLetter(
            frame_id=header.frame_id,
            receiver=header.receiver,
            skill=header.skill,
            user=seal.user.id,
            sent_at=moment(seal.received_at),
            reason="failed" if reply else "expired",
            error=error if self._sees_payloads(seal.user.id) else None,
            run_id=run_id,
            confirm_id=confirm_id,
        )

    def _sees_payloads(self, owner: str) -> bool:
        return owner == self._user.id or audits(self._user)

    async def _was_resent(self, frame_id: str) -> bool:
        context_id = ids.context_id(names.GATEWAY, ids.digest(resend_seed(frame_id)))
        return bool(await self._ledger.newest(SearchQuery(context_id=context_id, root=True)))

    async def _ended_by(self, run: RunView, request: VerifiedFrame, error: Failure | None) -> bool:
        if run.status != "FAILED" or not (run.error and error) or run.error.code != error.code:
            return False
        failures = SearchQuery(context_id=run.context_id, kind="reply", status="error", receiver=names.ENGINE)
        last = await self._ledger.newest(failures)
        return last is not None and last.header.parents[0].frame_id == request.header.frame_id

    def _run(self, run_id: str) -> asyncio.Future[tuple[RunView | None, list[str]]]:
        if run_id not in self._runs:
            self._runs[run_id] = asyncio.ensure_future(self._look_up(run_id))
        return self._runs[run_id]

    async def _look_up(self, run_id: str) -> tuple[RunView | None, list[str]]:
        """The run, and the ids of its open interventions."""
        try:
            run = (await self._node.call(names.ENGINE, "run", RunQuery(run_id), user=_PLATFORM)).args(RunView)
        except NotFoundError:
            return None, []
        confirm_ids: list[str] = []
        cursor, more = None, run.status not in runs.ENDED
        while more:
            query = TasksQuery(run_id=run_id, limit=1000, cursor=cursor)
            page = (await self._node.call(names.ENGINE, "tasks", query, user=_PLATFORM)).args(TaskPage)
            confirm_ids += [task.confirm_id for task in page.tasks if "RESUME" in task.available_operations]
            cursor, more = page.cursor, page.cursor is not None
        return run, confirm_ids


def _may_die(frame: VerifiedFrame) -> bool:
    """Whether this is a task whose failure nobody else takes care of."""
    header, seal = frame.header, frame.seal
    if header.kind != "request" or header.receiver == names.ENGINE or seal.asker is None:
        return False
    own = not seal.expects or seal.expects[0].frame_id == header.frame_id
    if seal.asker.name == names.ENGINE:
        return own  # A run notes a rule's failed copy, and goes on.
    if header.sender == names.ROUTER:
        return True
    # A transformed request lives on in its transform, and what a skill asks is that skill's to deal with.
    return own and seal.hops == 0
