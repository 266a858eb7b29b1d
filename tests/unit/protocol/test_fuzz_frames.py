"""Bus messages, damaged on the way or signed by a sender that lies. What is admitted must be fit to audit."""

import json
from contextlib import suppress

import msgspec
import pytest

from hyperframes.auditor.index import Index
from hyperframes.cli import drawing
from hyperframes.protocol import api, calls, frames, ids, merkle, traces, wire
from hyperframes.protocol.errors import RejectedError, SetupError
from hyperframes.protocol.keys import Domain, Keyring
from hyperframes.sdk.streams import Message
from tests.desk import NOW, Desk, key_of
from tests.unit.protocol.fuzzing import damaged, effort, mutated, noting, rounds

RULES = """
- rule_id: copy
  match: {receiver: tax-agent}
  timezone: Pacific/Kiritimati
  condition: $.input.amount > 5 and $.anchor.hour >= 0 and not $.input.rows[?(@.a > 1)]
  actions:
    - {type: route_to_agent, agent: clerk-agent}
    - {type: transform_payload, template: '{"amount": {{ .amount }}, "all": "{{ . }} {{ $.metadata }}"}'}
"""
FILE = {"name": "a.csv", "media_type": "text/csv", "size": 1, "sha256": "0" * 64}
JSON_PIECES = [
    b"1e999",
    b"9" * 5000,
    b"9" * 30,
    b"\\ud800",
    b"\xed\xa0\x80",
    b"NaN",
    b"[" * 70,
    b"[" * 50_000,
]


def drafts(desk):
    """A task, and one good draft of each kind with every optional field set."""
    task = desk.send(desk.root())

    def full(draft, **fields):
        header = draft.header
        artifact = ids.artifact_prefix(header.sender, header.context_id) + "0" * 32
        draft.payload = wire.to_json(json.loads(draft.payload) | {"file": FILE | {"artifact_id": artifact}})
        extras = {
            "key_id": key_of(header.sender).key_id,
            "version": "1.0",
            "expires_at": NOW + 1000,
            "references": (task.link,),
            "metadata": {"confirm_id": "c", "reason": "r"},
            "steps": (wire.Step("read", "sha256:" + "0" * 64, NOW),),
            "artifacts": (artifact,),
            "idempotency_key": "k",
            "correlation": "c",
            "inbox": "0" * 16,
        }
        draft.header = msgspec.structs.replace(header, **extras | fields)
        return draft

    user, decision = (
        wire.User("ann", ("admin",)),
        {"confirm_id": "c", "operation": "CONFIRM", "comment": "ok"},
    )
    return task, [
        full(desk.root("gateway", payload={"amount": 9, "rows": [{"a": 1}]}), user=user),
        full(desk.root("gateway", "engine", "decide", decision), user=user, about=task.header.context_id),
        full(desk.root("billing", "engine", "start", {"receiver": "tax-agent", "skill": "assess"})),
        full(desk.child("tax-agent", task, "clerk-agent", "file", {})),
        full(desk.reply(task, {"tax_rate": 0.2})),
        full(desk.reply(task, {"code": "c", "message": "m"}), status="error"),
    ]


def signed_lie(draft, rng):
    header, payload = json.loads(wire.to_json(draft.header)), draft.payload
    how = rng.random()
    if how < 0.3:
        payload = wire.to_json(mutated(json.loads(payload), rng))
    elif how < 0.5:
        payload = damaged(payload, rng, JSON_PIECES)
    header["payload_hash"] = frames.payload_hash(draft.salt, payload)
    text = wire.to_json(mutated(header, rng) if 0.5 <= how < 0.9 else header)
    text = damaged(text, rng, JSON_PIECES) if how >= 0.9 else text
    [proof] = key_of(draft.header.sender).prove(Domain.FRAME, [merkle.leaf_hash(text)])
    return wire.Submission(text, proof, draft.salt, payload, draft.parents)


@effort
def test_a_signed_frame_is_refused_by_name_or_can_be_indexed_traced_and_drawn(effort, tmp_path):
    desk, index = Desk({"rules/a.yaml": RULES}), Index(tmp_path)
    task, good = drafts(desk)
    admitted, codes = 0, set()
    for number, rng in rounds(1200 * effort):
        frame = signed_lie(rng.choice(good), rng)
        with noting(number, (frame.header, frame.payload)):
            try:
                recorded = desk.submit(frame)
            except RejectedError as error:
                codes.add(error.code)
                assert wire.RECEIPTS.decode(wire.pack(wire.Receipts(1, [wire.Receipt(error.failure())])))
                continue
            admitted += 1
            message = wire.pack(wire.Records(1, [each.record for each in recorded]))
            assert index.add(0, [Message(admitted, "", message)]) == []
            story = traces.trace(task.header.frame_id, task.header.context_id, [task, *recorded], set())
            shown = api.decode_answer(wire.to_json(story), traces.Trace)
            assert not {"\x1b", "\n", "\x00"} & set("".join([*drawing.tree(shown), *drawing.mermaid(shown)]))
    index.close()
    assert admitted > 100
    assert {"malformed_frame", "protocol_violation", "invented_parent", "foreign_artifact"} <= codes


def submission(desk, task):
    frame = desk.sign(desk.reply(task, {"tax_rate": 0.2}))

    def read(data):
        taken = [desk.submit(each)[0] for each in wire.parse(wire.SUBMISSIONS, data, "message").frames]
        return [(each.record.header, each.body) for each in taken]

    return wire.pack(wire.Submissions(1, [frame])), read


def ledger_message(desk, task):
    def read(data):
        taken = [
            frames.verify_fully(r, desk.keyring) for r in wire.parse(wire.RECORDS, data, "message").frames
        ]
        return [(each.sealed.header, each.sealed.seal, each.body) for each in taken]

    return wire.pack(wire.Records(1, [task.record])), read


def call(desk, task):
    def read(data):
        calls.nonce_of(data)
        made = calls.verify_call(data, desk.keyring, to="memory", now=NOW)
        return [(made.sender, made.op, made.args(dict), made.body, made.task(NOW).link)]

    fields = {"to": "memory", "op": "put", "args": {"a": 1}, "nonce": "n", "now": NOW, "body": b"b"}
    return calls.sign_call(key_of("tax-agent"), **fields, grant=task.sealed), read


@effort
@pytest.mark.parametrize("kind", [submission, ledger_message, call])
def test_a_damaged_message_is_refused_or_still_says_the_same(kind, effort):
    desk = Desk()
    good, read = kind(desk, desk.send(desk.root()))
    said = read(good)
    headers = [
        b"\xc0",
        b"\x90",
        b"\xdd\xff\xff\xff\xff",
        b"\xc6\xff\xff\xff\xff",
        b"\x91" * 50_000,
        b"\xc7\x01",
    ]
    for number, rng in rounds(1000 * effort):
        data = damaged(good, rng, headers)
        with noting(number, data), suppress(RejectedError):
            assert read(data) in (said, [])


@effort
def test_a_damaged_trust_file_is_refused_or_usable(effort):
    desk = Desk()
    record, good = desk.send(desk.root()).record, desk.keyring.dump()
    for number, rng in rounds(500 * effort):
        data = damaged(good, rng, JSON_PIECES) if number % 2 else wire.to_json(mutated(json.loads(good), rng))
        with noting(number, data), suppress(SetupError, RejectedError):
            keyring = Keyring.parse(data)
            for key in keyring.keys.values():
                frames.moment(max(key.not_before, key.not_after or 0, key.revoked_at or 0))
            assert frames.verify_fully(record, keyring).header.sender == "billing"
