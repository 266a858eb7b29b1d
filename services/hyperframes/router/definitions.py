"""The calls behind the console's designer: dry runs of rules, and the stream of published versions."""

import asyncio
from typing import Annotated, Any

import nats.errors
from msgspec import Meta, Struct
from nats.js.api import Header, StreamConfig
from nats.js.errors import APIError, NotFoundError

from hyperframes.protocol import names
from hyperframes.protocol.calls import Call
from hyperframes.protocol.errors import ConflictError, ForbiddenError, UnavailableError
from hyperframes.protocol.project import load_project
from hyperframes.protocol.runs import inspects_all
from hyperframes.router.rehearsal import Outcome, Sample, rehearse
from hyperframes.sdk import publications
from hyperframes.sdk.node import Answer, Handler, Node
from hyperframes.sdk.watch import laid_over

_WRONG_LAST_SEQUENCE = 10071


class Rehearsal(Struct):
    path: publications.FilePath
    text: str
    sample: Sample


def handlers(node: Node) -> dict[str, Handler]:
    async def dry_run(call: Call) -> Outcome:
        if not inspects_all(node.user_of(call)):
            raise ForbiddenError("only an admin, operator or auditor may try rules out")
        asked = call.args(Rehearsal)
        files = laid_over(node.project.current.files, {asked.path: asked.text.encode()})
        return await asyncio.to_thread(lambda: rehearse(load_project(files), asked.sample))

    async def published(call: Call) -> Answer:
        if call.sender not in publications.READERS:
            raise ForbiddenError(f"{call.sender} may not read the published versions")
        sequence: Any = Annotated[int, Meta(ge=1)]
        return Answer(None, await publications.stored(node, call.args(sequence)))

    async def publish(call: Call) -> None:
        if call.sender != names.GATEWAY:
            raise ForbiddenError("only the gateway may publish")
        await _append(node, publications.published_in(node.open(call.body)[0]).what.sequence, call.body)
        await node.project.refresh()

    return {"rehearse": dry_run, "published": published, "publish": publish}


async def _append(node: Node, sequence: int, record: bytes) -> None:
    try:
        await _ensure_stream(node)
        expected = {Header.EXPECTED_LAST_SEQUENCE.value: str(sequence - 1)}
        await node.js.publish(publications.SUBJECT, record, headers=expected)
    except (APIError, nats.errors.Error, TimeoutError) as error:
        if getattr(error, "err_code", None) != _WRONG_LAST_SEQUENCE:
            raise UnavailableError("the version could not be stored; try again") from error
        # A call is repeated after a silence, and then finds its own record.
        if await publications.stored(node, sequence) != record:
            message = "someone else published at the same moment; try again"
            raise ConflictError(message, code="stale_view") from error


async def _ensure_stream(node: Node) -> None:
    """Made at first use, as durable as the ledger."""
    try:
        await node.js.stream_info(publications.STREAM)
    except NotFoundError:
        ledger = (await node.js.stream_info(names.stream(0))).config
        config = StreamConfig(
            name=publications.STREAM,
            description="HyperFrames published versions, format 1",
            subjects=[publications.SUBJECT],
            storage=ledger.storage,
            num_replicas=ledger.num_replicas,
            deny_delete=True,
            deny_purge=True,
        )
        await node.js.add_stream(config)
