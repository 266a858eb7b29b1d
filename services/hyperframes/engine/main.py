"""The engine's process."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import Any

from msgspec import Struct

from hyperframes.engine.control import Controls
from hyperframes.engine.core import listings
from hyperframes.engine.core.inputs import Forget, World
from hyperframes.engine.core.state import ROOT, Tree
from hyperframes.engine.courier import Courier
from hyperframes.engine.desk import Desk, Job, redis_down
from hyperframes.engine.heartbeats import Heartbeats
from hyperframes.engine.intake import Intake
from hyperframes.engine.lists import Lists
from hyperframes.engine.partitions import Partitions
from hyperframes.engine.queries import Queries
from hyperframes.engine.schedules import keep_schedules
from hyperframes.engine.store import OUTAGE, Store
from hyperframes.engine.timers import Timers
from hyperframes.protocol import names, runs
from hyperframes.protocol.calls import Call
from hyperframes.protocol.errors import ConflictError, ForbiddenError
from hyperframes.protocol.wire import User
from hyperframes.sdk.bus import now
from hyperframes.sdk.consumer import Consumer
from hyperframes.sdk.ledger import Ledger
from hyperframes.sdk.node import Handler, Node
from hyperframes.sdk.redis_link import connect

_MESSAGES_HELD = 512
_DRAIN_SECONDS = 5.0


class _ForgetQuery(Struct):
    context_ids: list[str]
    check: bool = False


async def main(node: Node) -> None:
    store = Store(connect(node.settings), node.partitions, node.instance)
    project, heartbeats, partitions = node.project, Heartbeats(node), Partitions(node, store)
    desk = Desk(store, lambda: World(now(), project.current, heartbeats.silent, store.replayed_at), node.log)
    queries, timers = Queries(store, Ledger(node), heartbeats), Timers(desk, partitions)
    intake = Intake(node, desk, Controls(node, desk, queries), partitions.open.__contains__)
    consumer = Consumer(node, intake.take, _MESSAGES_HELD)
    consumer.is_full = desk.is_behind
    desk.on_outage, desk.on_due, partitions.on_open = partitions.doubt, timers.expect, timers.expect

    await project.caught_up()
    await node.listen("pulse", heartbeats.hear)
    for work in (
        desk.run(Courier(node, desk, heartbeats)),
        timers.run(),
        keep_schedules(node, store, partitions),
    ):
        node.spawn(work)
    await partitions.start(consumer, intake.replay)
    await node.serve(_handlers(node, desk, queries, Lists(store, Ledger(node))))
    node.ready()

    await node.stopping.wait()
    await consumer.drain(_DRAIN_SECONDS)
    await asyncio.wait([node.spawn(partitions.leave())], timeout=1)


def _handlers(node: Node, desk: Desk, queries: Queries, lists: Lists) -> dict[str, Handler]:
    def for_user(shape: type, read: Callable[[User, Any], Awaitable[Any]]) -> Handler:
        async def handle(call: Call) -> Any:
            if call.sender in node.project.current.agents:
                raise ForbiddenError("an agent may read its own tasks, and no runs")
            return await read(node.user_of(call), call.args(shape))

        return _guarded(handle)

    return {
        "run": for_user(runs.RunQuery, queries.run),
        "runs": for_user(runs.RunsQuery, lists.runs),
        "events": for_user(runs.EventsQuery, queries.events),
        "tasks": for_user(runs.TasksQuery, lists.tasks),
        "task": for_user(runs.TaskQuery, queries.task),
        "artifact": for_user(runs.ArtifactQuery, queries.artifact),
        "forget": _guarded(lambda call: _forget(desk, call)),
    }


def _guarded(handler: Handler) -> Handler:
    async def handle(call: Call) -> Any:
        try:
            return await handler(call)
        except OUTAGE as error:
            raise redis_down() from error

    return handle


async def _forget(desk: Desk, call: Call) -> list[str]:
    """Drop what is left of the ended runs in these contexts. Gives the contexts that hold a live one."""
    if call.sender != names.AUDITOR:
        raise ForbiddenError("only the auditor may have runs forgotten")
    query, live = call.args(_ForgetQuery), []
    for context_id in query.context_ids:
        guests = await desk.store.shelves([listings.guests_of(context_id)], "", 10_000, newest_first=False)
        wanted = [runs.context_of(context_id), *(entry.partition("|")[2] for entry in guests)]
        found = await desk.store.rows([(tree_id, ("h", "p", "r" + ROOT)) for tree_id in wanted])
        trees = [Tree.from_rows(rows) for rows in found if rows]
        try:
            if not all(tree.runs[ROOT].ended for tree in trees):
                raise ConflictError("a run is in progress")
            for tree in () if query.check else trees:
                await desk.settle(tree.origin.id, Job(Forget()), lambda _: None)
        except ConflictError:
            live.append(context_id)
    return live
