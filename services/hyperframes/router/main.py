"""The router's process."""

import asyncio
from collections.abc import Iterator
from functools import partial
from secrets import token_hex
from typing import Any

import nats.errors
from nats.js.errors import APIError

from hyperframes.protocol import compose, names, wire
from hyperframes.protocol.calls import Call
from hyperframes.protocol.errors import ForbiddenError, UnavailableError
from hyperframes.protocol.project import Project
from hyperframes.protocol.runs import inspects_all
from hyperframes.router import definitions
from hyperframes.router.pressure import Pressure
from hyperframes.router.recorder import Recorder
from hyperframes.sdk.bus import now
from hyperframes.sdk.metrics import Labels, Values
from hyperframes.sdk.node import Node

_BACKLOG_SECONDS = 0.5
_TEXT_PER_NOTE = 64 * 1024
_JETSTREAM_ERRORS = (APIError, nats.errors.Error, TimeoutError)


async def main(node: Node) -> None:
    recorder = Recorder(node)
    node.partitions = await _count_partitions(node)
    await node.project.caught_up()

    async def hello(_: Call) -> dict[str, int]:
        return {"partitions": node.partitions, "now": now()}

    async def stats(call: Call) -> dict[str, Any]:
        if call.sender not in names.CORE and not inspects_all(node.user_of(call)):
            raise ForbiddenError("only an admin, operator or auditor may see the router's figures")
        return await _stats(node, recorder)

    submissions = await node.bus.subscribe(names.SUBMIT_SUBJECT, recorder.take, queue=names.ROUTER)
    await node.serve({"hello": hello, "stats": stats, **definitions.handlers(node)})
    _add_gauges(node, recorder.pressure)
    node.spawn(_watch_backlog(node, recorder.pressure))
    node.spawn(_record_rule_set(node, node.project.current))
    node.project.on_change.append(lambda: _reloaded(node))
    node.ready()
    await node.stopping.wait()
    await submissions.unsubscribe()
    for _ in range(100):
        await asyncio.sleep(0.02)
        if not recorder.bytes_in_flight:
            break


def _reloaded(node: Node) -> None:
    if not node.project.problems:
        node.spawn(_record_rule_set(node, node.project.current))


async def _count_partitions(node: Node) -> int:
    """Waits for the provisioner."""
    while True:
        try:
            first = await node.js.stream_info(names.stream(0))
            return names.partitions_of(first.config.description)
        except _JETSTREAM_ERRORS:
            await asyncio.sleep(0.05)


async def _backlog(node: Node, receiver: str, *, held_too: bool = False) -> int:
    infos = await asyncio.gather(
        *(node.js.consumer_info(names.stream(p), receiver) for p in range(node.partitions))
    )
    return sum((info.num_pending or 0) + (info.num_ack_pending or 0) * held_too for info in infos)


async def _backlogs(node: Node) -> dict[Labels, int]:
    receivers = [names.ENGINE, *node.project.current.agents]
    found = await asyncio.gather(*(_backlog(node, name) for name in receivers), return_exceptions=True)
    return {(name,): n for name, n in zip(receivers, found, strict=True) if isinstance(n, int)}


def _add_gauges(node: Node, pressure: Pressure) -> None:
    async def circuits() -> Values:
        return {(agent,): agent in pressure.open_circuits() for agent in node.project.current.agents}

    async def problems() -> Values:
        return {(): len(node.project.problems)}

    gauge = partial(node.metrics.read, "gauge")
    gauge(
        "hyperframes_backlog", "Messages not yet handed to a replica.", "agent", read=partial(_backlogs, node)
    )
    gauge(
        "hyperframes_circuit_open",
        "Whether tasks are refused after repeated crashes.",
        "agent",
        read=circuits,
    )
    gauge("hyperframes_project_problems", "Problems that keep the newest files out of force.", read=problems)


async def _watch_backlog(node: Node, pressure: Pressure) -> None:
    """Asks the server only about receivers that could have reached their limit."""
    while True:
        await asyncio.sleep(_BACKLOG_SECONDS)
        for receiver, sent in list(pressure.sent.items()):
            known, limit = pressure.backlog.get(receiver, 0), pressure.limit(receiver)
            if receiver != names.NOBODY and (known >= limit or (sent and known + sent >= limit / 4)):
                try:
                    # What an agent holds is being worked on. What the engine holds still waits its turn.
                    pressure.measured(
                        receiver, await _backlog(node, receiver, held_too=receiver == names.ENGINE)
                    )
                    pressure.sent[receiver] -= sent
                except _JETSTREAM_ERRORS:
                    continue


async def _stats(node: Node, recorder: Recorder) -> dict[str, Any]:
    """This replica's counts since it started, and each receiver's backlog now."""
    counts = recorder.telemetry
    received_by, refused_by = (
        ("kind", "sender", "receiver", "skill", "version"),
        ("sender", "receiver", "code"),
    )
    return {
        "rule_set": node.project.current.digest,
        "problems": [str(problem) for problem in node.project.problems],
        "received": [dict(zip(received_by, k, strict=True), count=n) for k, n in counts.received.items()],
        "refused": [dict(zip(refused_by, k, strict=True), count=n) for k, n in counts.refused.items()],
        "rules_fired": {rule: n for (rule,), n in counts.fired.items()},
        "open_circuits": recorder.pressure.open_circuits(),
        "backlog": {name: n for (name,), n in (await _backlogs(node)).items()},
    }


async def _record_rule_set(node: Node, project: Project) -> None:
    """Put the files that seals will name on record, so that an audit can show what was in force."""
    parts = list(_parts(project))
    for index, part in enumerate(parts):
        while True:
            note = compose.root(
                node.name,
                seed=token_hex(16),
                receiver=node.name,
                skill="rule_set",
                payload=wire.to_json(part),
                now=now(),
                kind="note",
            )
            note.header.metadata = {"rule_set": project.digest, "part": index, "parts": len(parts)}
            try:
                await node.send(note)
                break
            except UnavailableError:
                await asyncio.sleep(1)


def _parts(project: Project) -> Iterator[dict[str, str]]:
    """The files' text by name. A file that does not fit goes on under the same name in the next part."""
    part: dict[str, str] = {}
    room = _TEXT_PER_NOTE
    for path, content in project.files.items():
        text = content.decode(errors="replace")
        while len(text) > room:
            yield part | {path: text[:room]}
            part, text, room = {}, text[room:], _TEXT_PER_NOTE
        part[path] = text
        room -= len(text)
    yield part
