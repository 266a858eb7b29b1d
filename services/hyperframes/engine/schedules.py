"""Starting runs on their workflows' schedules.

A firing is named after the first slot that has not been served, and the run's id derives from that name. So
any number of replicas, restarts and missed slots make one run.
"""

import asyncio
from contextlib import suppress
from typing import Any
from zoneinfo import ZoneInfo

from hyperframes.engine import archive
from hyperframes.engine.partitions import Partitions
from hyperframes.engine.store import OUTAGE, Store
from hyperframes.protocol import compose, ids, names, wire
from hyperframes.protocol.errors import RejectedError, UnavailableError
from hyperframes.protocol.frames import moment
from hyperframes.protocol.runs import Start
from hyperframes.protocol.wire import User
from hyperframes.protocol.workflow_parts import Schedule
from hyperframes.protocol.workflows import Workflow
from hyperframes.sdk.bus import now
from hyperframes.sdk.ledger import Ledger
from hyperframes.sdk.node import Node

_LOOK_SECONDS = 0.5


def next_slot(schedule: Schedule, after: int) -> int | None:
    from cronsim import CronSim

    slot = next(CronSim(schedule.cron, moment(after).astimezone(ZoneInfo(schedule.timezone))), None)
    return int(slot.timestamp()) * 1000 if slot else None


def _input(workflow: Workflow, schedule: Schedule, by: int) -> Any:
    """The schedule's input, which may ask for `scheduled_time`: the latest slot, in the schedule's time zone."""
    from cronsim import CronSim

    local = moment(by + 1000).astimezone(ZoneInfo(schedule.timezone))
    return schedule.input_for(next(CronSim(schedule.cron, local, reverse=True), local), workflow.input_schema)


async def keep_schedules(node: Node, store: Store, partitions: Partitions) -> None:
    while node.settings.get("SCHEDULES") != "off":
        await asyncio.sleep(_LOOK_SECONDS)
        if 0 in partitions.open:
            with suppress(UnavailableError, *OUTAGE):
                await _serve(node, store)


async def _serve(node: Node, store: Store) -> None:
    served = await store.schedules_served()
    for workflow in node.project.current.workflows.values():
        for index, schedule in enumerate(workflow.schedules):
            label = schedule.id or str(index + 1)
            name = f"{workflow.id} {label} {ids.digest(f'{schedule.cron} {schedule.timezone}')[:8]}"
            moment_now, last = now(), served.pop(name, None)
            slot = next_slot(schedule, last) if last else None
            if slot and slot <= moment_now:
                given = _input(workflow, schedule, moment_now)
                start = Start(workflow.id, given, notify=schedule.notify, schedule=label)
                await _fire(
                    node, f"schedule {name} {slot}", start, User(schedule.user, tuple(schedule.roles))
                )
            if last is None or (slot and slot <= moment_now):
                await store.serve_schedule(name, moment_now)
    for name in served:
        await store.serve_schedule(name, None)


async def _fire(node: Node, seed: str, start: Start, user: User) -> None:
    draft = compose.root(
        names.ENGINE, seed=seed, receiver=names.ENGINE, skill="start", payload=wire.to_json(start), now=now()
    )
    draft.header.user, draft.header.resent = user, True
    if not await archive.queued_start(Ledger(node), draft.header.context_id):
        try:
            await node.submit(draft)
        except RejectedError as error:
            node.log.error(
                "schedule_refused", workflow=start.workflow, schedule=start.schedule, code=error.code
            )
