"""Judges a chaos run from the raw ledger, the agent's own log and what users were told.

It is written from protocol/SPEC.md and uses none of the product's code, so that a fault there cannot hide itself.
"""

import json
from collections import defaultdict
from functools import cache
from hashlib import sha256
from typing import NamedTuple

import msgspec
from nacl.exceptions import BadSignatureError
from nacl.signing import VerifyKey

GRACE_SECONDS = 2.0
"""A task that was found unanswered may start this much later, not counting time in which a process was frozen."""


class Stored(NamedTuple):
    stream: str
    sequence: int
    time: float
    data: bytes


class Frame(NamedTuple):
    header: dict
    seal: dict
    payload: object
    time: float


async def read_ledger(js, partitions):
    messages, ends = [], {}
    for stream in (f"HF_LEDGER_{number}" for number in range(partitions)):
        ends[stream] = end = (await js.stream_info(stream)).state.last_seq
        reader, sequence = (
            await js.subscribe(f"hf.ledger.{stream[-1]}.*", stream=stream, ordered_consumer=True),
            0,
        )
        while sequence < end:
            message = await reader.next_msg(timeout=30)
            sequence = message.metadata.sequence.stream
            messages.append(Stored(stream, sequence, message.metadata.timestamp.timestamp(), message.data))
        await reader.unsubscribe()
    return messages, ends


def check(messages, ends, trust, executions, told, pauses):
    """Every breach of a guarantee, in words."""
    found = list(_gaps(messages, ends))
    frames, hashes = _open(messages, {key["key_id"]: key for key in trust["keys"]}, found)
    replies = {f.header["parents"][0]["frame_id"]: f for f in frames.values() if f.header["kind"] == "reply"}
    found += _broken_chains(frames, hashes)
    found += _wrong_runs(frames, replies, told)
    found += _repeated_steps(replies, executions, pauses)
    return found


def _gaps(messages, ends):
    for stream, end in ends.items():
        if missing := set(range(1, end + 1)) - {m.sequence for m in messages if m.stream == stream}:
            yield f"gap: {stream} lacks {sorted(missing)[:5]}"


def _open(messages, keys, found):
    """The first record of each frame, and the hashes of all its records."""
    frames, hashes = {}, defaultdict(set)
    for message in messages:
        for header, proof, seal, seal_proof, salt, payload in msgspec.msgpack.decode(message.data)[1]:
            frame = Frame(json.loads(header), json.loads(seal), json.loads(payload), message.time)
            name = frame.header["frame_id"]
            if not (
                _proven(b"frame", header, proof, keys[frame.header["key_id"]], frame.header["sender"])
                and _proven(b"seal", seal, seal_proof, keys[frame.seal["key_id"]], "router")
                and frame.seal["frame_hash"] == sha256(b"\0" + header).hexdigest()
                and frame.header["payload_hash"] == sha256(salt + payload).hexdigest()
            ):
                found.append(f"signature: {name} does not verify")
            frames.setdefault(name, frame)
            hashes[name].add(frame.seal["frame_hash"])
    return frames, hashes


def _proven(domain, item, proof, key, owner):
    index, last = int.from_bytes(proof[64:66]), int.from_bytes(proof[66:68]) - 1
    node, siblings = sha256(b"\0" + item).digest(), [proof[at : at + 32] for at in range(68, len(proof), 32)]
    while last > 0:
        if index % 2:
            node = sha256(b"\1" + siblings.pop(0) + node).digest()
        elif index < last:
            node = sha256(b"\1" + node + siblings.pop(0)).digest()
        index, last = index // 2, last // 2
    signed = b"HyperFrames/1 " + domain + b"\0" + node
    return key["owner"] == owner and not siblings and _signed(key["public_key"], signed, proof[:64])


@cache
def _signed(public_key, message, signature):
    try:
        return bool(VerifyKey(bytes.fromhex(public_key)).verify(message, signature))
    except BadSignatureError:
        return False


def _broken_chains(frames, hashes):
    for name, frame in frames.items():
        for link in (*frame.header.get("parents", ()), *frame.header.get("references", ())):
            if link["hash"] not in hashes.get(link["frame_id"], ()):
                yield f"chain: {name} cites {link['frame_id']}, which is not on record"
        for link in frame.header.get("parents", ()):
            parent = frames.get(link["frame_id"], frame)
            if _origin(parent) != _origin(frame):
                yield f"chain: {name} has another context or user than its parent"


def _origin(frame):
    return frame.header["context_id"], frame.seal["user"]


def _expected(workflow, n, comment):
    return {
        "chain": {"n": n + 3},
        "spread": {"n": n + 3, "each": [11, 21, 31]},
        "approve": {"n": n + 2, "comment": comment},
        "listen": {"n": n + 1, "second": -n},
        "family": {"n": n + 5, "comment": comment},
    }[workflow]


def _wrong_runs(frames, replies, told):
    starts, counted = {}, defaultdict(list)
    for name, (header, _, payload, _) in frames.items():
        if (header["kind"], header["skill"]) == ("request", "start"):
            starts.setdefault(header["context_id"], (name, payload))
        accepted = name in replies and replies[name].header.get("status", "ok") == "ok"
        if accepted and header["skill"] == "decide":
            counted[header["about"]].append(payload["comment"])
    outputs = {}
    for context, (name, start) in starts.items():
        decisions, asks = counted[context], start["workflow"] in ("approve", "family")
        if len(decisions) != asks:
            yield f"decision: {context} counted {decisions}"
        outputs[context] = _expected(start["workflow"], start["input"]["n"], next(iter(decisions), None))
        if name not in replies or replies[name].payload.get("output") != outputs[context]:
            yield f"output: {context} should give {outputs[context]}, and the ledger has {replies.get(name)}"
    for run in told:
        if (run.status, run.output) != ("COMPLETED", outputs.get(run.run_id, "nothing")):
            yield f"output: a user was told {run}, and the ledger has {outputs.get(run.run_id)}"
        if run.winners != counted[run.run_id]:
            yield f"decision: {run.run_id} acknowledged {run.winners} and counted {counted[run.run_id]}"


def _repeated_steps(replies, executions, pauses):
    answered = {}
    for request, key, _ in executions:
        if reply := replies.get(request):
            answered[key] = min(reply.time, answered.get(key, reply.time))
    for request, key, began in executions:
        since = answered.get(key, began)
        frozen = sum(max(min(end, began) - max(start, since), 0) for start, end in pauses)
        if began - since - frozen > GRACE_SECONDS:
            yield f"rerun: {request} began again {began - since:.1f} s after its result was on record"
    if (steps := len({key for _, key, _ in executions})) != len({request for request, _, _ in executions}):
        yield f"rerun: {steps} steps were asked for under more frame ids than that"
