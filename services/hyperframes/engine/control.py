"""Answering `decide`, `signal`, `cancel` and `retry`, also for a run that has not begun or has been archived."""

import asyncio
from functools import partial
from typing import Any

import msgspec

from hyperframes.engine import archive, replies
from hyperframes.engine.archive import Ended
from hyperframes.engine.core import decisions, lifecycle, views
from hyperframes.engine.core.inputs import Control, Reply
from hyperframes.engine.core.plans import Definition
from hyperframes.engine.core.state import Tree
from hyperframes.engine.desk import Desk, Job, Seed
from hyperframes.engine.queries import Queries
from hyperframes.engine.tracer import Tracer
from hyperframes.protocol import compose, names, runs, wire
from hyperframes.protocol.errors import ConflictError, RejectedError, UnavailableError
from hyperframes.protocol.frames import VerifiedFrame
from hyperframes.protocol.runs import Cancel, Decide, Retry, RunView, Signal
from hyperframes.sdk.bus import now
from hyperframes.sdk.ledger import Ledger
from hyperframes.sdk.node import Node

_SHAPES: dict[str, Any] = {"decide": Decide, "signal": Signal, "cancel": Cancel, "retry": Retry}
_PATIENCE_MS = 60_000


class Controls:
    def __init__(self, node: Node, desk: Desk, queries: Queries) -> None:
        self._node, self._desk, self._queries, self._ledger = node, desk, queries, Ledger(node)
        self._tracer = node.spans and Tracer(node.spans)

    async def obey(self, frame: VerifiedFrame, *, replayed: bool, promised: bool) -> None:
        try:
            view = await self._carry_out(frame, replayed, promised)
            draft = compose.reply(names.ENGINE, frame, payload=wire.to_json(view), now=now())
        except RejectedError as error:
            draft = compose.reply(
                names.ENGINE, frame, payload=wire.to_json(error.failure()), now=now(), status="error"
            )
        try:
            await self._node.submit(draft)
        except RejectedError as error:
            self._node.log.about(frame).error("reply_refused", code=error.code)

    async def _carry_out(self, frame: VerifiedFrame, replayed: bool, promised: bool) -> RunView:
        header = frame.header
        try:
            request = msgspec.json.decode(frame.body, type=_SHAPES[header.skill])
        except msgspec.DecodeError as error:
            raise RejectedError(f"this is no {header.skill}: {error}", code="bad_request") from error
        subject = request.confirm_id if isinstance(request, Decide) else request.run_id
        tree_id = runs.root_of(subject)
        if header.about != runs.context_of(subject):
            raise RejectedError("the frame must be `about` the run's context", code="bad_request")
        order = Control(request, frame.seal.user, frame.link, header.artifacts, promised=promised)
        answer = partial(self._answer, frame, order, tree_id if isinstance(request, Decide) else subject)
        while True:
            if isinstance(request, Retry):
                order.replies = await self._late_replies(await self._desk.store.rows_of_kinds(tree_id, "hpt"))
            if view := await self._desk.settle(tree_id, Job(order, replayed=replayed), answer):
                return view
            if note := await archive.latest(self._ledger, tree_id):
                if not (ended := await archive.read(self._ledger, note)):
                    raise views.no_such_run(subject)
                if header.frame_id in ended.detail.marks:
                    return RunView(run_id=tree_id, status=ended.run.status)
                seed = await self._revival(order, ended, subject)
                if view := await self._desk.settle(tree_id, Job(order, seed=seed, replayed=replayed), answer):
                    return view
            elif not await archive.queued_start(self._ledger, tree_id):
                raise views.no_such_run(subject)
            if now() > frame.seal.received_at + _PATIENCE_MS:
                raise UnavailableError("the run has not begun yet")
            await asyncio.sleep(0.1)

    async def _revival(self, order: Control, ended: Ended, subject: str) -> Seed:
        """Of all that can be asked of an archived run, only a retry is not too late."""
        request, owner = order.request, ended.run.user
        if isinstance(request, Decide):
            raise decisions.already_decided()
        if isinstance(request, Signal):
            if not runs.sees_payloads(order.user, owner):
                raise lifecycle.not_yours(order.user, subject)
        else:
            lifecycle.may_steer(order.user, owner, subject)
        view = ended.view(subject, output=False)
        if not isinstance(request, Retry):
            raise lifecycle.has_ended(view.status)
        if view.status == "COMPLETED" or view.parent_run_id:
            raise ConflictError(
                "only an outermost run that did not complete can be retried", code="not_retryable"
            )
        detail = ended.detail
        order.replies = await self._late_replies(detail.rows)
        events = [bytes(event) for event in detail.events]
        return Seed(Definition.parse(detail.definition), None, detail.rows, events, str(ended.generation))

    async def _late_replies(self, rows: dict[str, bytes]) -> tuple[Reply, ...]:
        """Results that came after the run had ended. Their steps need not run again."""
        tokens = Tree.from_rows(rows).tokens.values() if rows else ()
        asked = [call.frame_id for token in tokens for call in token.abandoned]
        frames = await self._ledger.replies(asked)
        return tuple(
            [await replies.read_whole(self._node, f, replies.address(f)[1], repeated=True) for f in frames]
        )

    def _answer(self, frame: VerifiedFrame, order: Control, run_id: str, tree: Tree) -> RunView:
        if self._tracer:
            self._tracer.obeyed(tree, frame)
        run = views.find_run(tree, run_id)
        if runs.sees_payloads(order.user, tree.origin.user.id) or runs.inspects_all(order.user):
            return self._queries.view(tree, run, order.user)
        return RunView(run_id=run_id, status=run.status)
