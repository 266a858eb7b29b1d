"""The ledger's streams, the artifact stream, and a durable consumer for each receiver and partition."""

import asyncio
from collections.abc import Iterable

from nats.js import JetStreamContext
from nats.js.api import AckPolicy, ConsumerConfig, DiscardPolicy, StorageType, StreamConfig
from nats.js.errors import NotFoundError

from hyperframes.protocol import names, wire
from hyperframes.sdk.consumer import ACK_WAIT_SECONDS

DEFAULT_PARTITIONS = 4
# A frame is accepted from a minute before its time until a minute after, and a replay must fall inside this.
_DUPLICATE_WINDOW_SECONDS = 2 * wire.MAX_SKEW_MS / 1000 + 10


async def provision(
    js: JetStreamContext,
    agents: Iterable[str],
    *,
    partitions: int = DEFAULT_PARTITIONS,
    replicas: int = 1,
    max_bytes: int = -1,
) -> int:
    """Make whatever is missing, and give the partition count. Once stored, that count is never changed.

    `max_bytes` bounds each stream. Nothing expires: a full stream refuses writes.
    """
    try:
        partitions = names.partitions_of((await js.stream_info(names.stream(0))).config.description)
        save = js.update_stream
    except NotFoundError:
        save = js.add_stream

    def config(name: str, subjects: str, description: str) -> StreamConfig:
        return StreamConfig(
            name=name,
            description=description,
            subjects=[subjects],
            storage=StorageType.FILE,
            discard=DiscardPolicy.NEW,
            max_bytes=max_bytes,
            num_replicas=replicas,
            duplicate_window=_DUPLICATE_WINDOW_SECONDS,
            allow_direct=True,
        )

    description = names.ledger_description(partitions)
    ledger = [config(names.stream(p), names.ledger_subject(p, "*"), description) for p in range(partitions)]
    artifacts = config(
        names.ARTIFACT_STREAM, f"{names.ARTIFACT_SUBJECTS}.>", "HyperFrames artifacts, format 1"
    )
    checkpoints = config(names.CHECKPOINT_STREAM, f"{names.CHECKPOINT_SUBJECTS}.*", "HyperFrames checkpoints")
    await asyncio.gather(*map(save, (artifacts, checkpoints, *ledger[1:])))
    await save(ledger[0])  # Last: routers take its existence to mean that all are there.
    for receiver in (names.ENGINE, *agents):
        await asyncio.gather(*(_add_consumer(js, p, receiver) for p in range(partitions)))
    return partitions


async def _add_consumer(js: JetStreamContext, partition: int, receiver: str) -> None:
    config = ConsumerConfig(
        durable_name=receiver,
        filter_subject=names.ledger_subject(partition, receiver),
        ack_policy=AckPolicy.EXPLICIT,
        ack_wait=ACK_WAIT_SECONDS,
        max_ack_pending=100_000,
        max_waiting=4096,
    )
    await js.add_consumer(names.stream(partition), config)
