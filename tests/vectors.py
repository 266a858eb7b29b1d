"""Makes protocol/vectors and protocol/schemas. Run `python -m tests.vectors` after a deliberate change."""

import json

import msgspec
from msgspec.structs import replace

from hyperframes.protocol import calls, compose, ids, merkle, wire
from hyperframes.protocol.contracts import AgentContract, SenderContract
from hyperframes.protocol.errors import Failure
from hyperframes.protocol.frames import payload_hash
from hyperframes.protocol.keys import Domain, SigningKey, Trust
from hyperframes.protocol.rules import Rule
from hyperframes.protocol.storage import ArtifactInfo
from hyperframes.protocol.wire import Link, Records, Submissions, User
from hyperframes.protocol.workflows import Workflow
from hyperframes.router import lineage, sealing
from hyperframes.router.admission import Admission
from tests.desk import AGENTS, NAMES, NOW, Desk, key_of, seed_of
from tests.projects import REPO

DAY = 86_400_000


def flipped(data, at=-1):
    changed = bytearray(data)
    changed[at] ^= 1
    return bytes(changed)


def submissions():
    """(name, the code that the router must give, frame, its clock)."""
    desk = Desk()
    root, sign = desk.root, desk.sign
    good = sign(root())
    task = desk.submit(good)[0]
    other = desk.send(root("gateway", "clerk-agent", "file", {}, user=User("someone", ("analyst",))))

    def reply(payload=None, **fields):
        return sign(desk.reply(task, payload or {"tax_rate": 0.13}, **fields))

    def stamped(offset):
        desk.now = NOW + offset
        draft, desk.now = root(), NOW
        return sign(draft)

    def raw(payload):
        draft = root()
        draft.payload, draft.header.payload_hash = payload, payload_hash(draft.salt, payload)
        return sign(draft)

    self_sealed = reply()
    [proof] = key_of("tax-agent").prove(Domain.SEAL, [merkle.leaf_hash(task.sealed.seal)])
    self_sealed.parents = (replace(task.sealed, seal_proof=proof),)
    late = desk.reply(task, {"tax_rate": 0.13}, timestamp=NOW + DAY)
    stolen = ids.artifact_prefix("clerk-agent", task.header.context_id) + "0" * 32
    yield from (
        (name, code, frame, NOW)
        for name, code, frame in [
            ("a root", None, good),
            ("a reply", None, reply()),
            ("an error reply", None, reply({"code": "closed", "message": "今天休息"}, status="error")),
            (
                "the last of a batch of five",
                None,
                compose.sign(key_of("billing"), [root() for _ in range(5)])[4],
            ),
            ("a clock 45 s fast", None, stamped(45_000)),
            ("a clock 45 s slow", None, stamped(-45_000)),
            ("a payload with spaces and a trailing zero", None, raw(b'{ "amount": 125000.00 }')),
            ("a header that is not JSON", "malformed_frame", replace(good, header=b"{")),
            ("another wire version", "malformed_frame", sign(root(v=2))),
            ("a payload that is not JSON", "malformed_frame", raw(b"{amount")),
            ("a payload nested 65 deep", "oversized_frame", raw(b"[" * 65 + b"]" * 65)),
            ("a sender with no key", "unknown_sender", sign(root("stranger"))),
            ("another's key", "unknown_key", compose.sign(key_of("tax-agent"), [root()])[0]),
            (
                "a key nobody registered",
                "unknown_key",
                compose.sign(SigningKey("billing", bytes(32)), [root()])[0],
            ),
            ("a changed signature", "bad_signature", replace(good, proof=flipped(good.proof, 0))),
            (
                "a changed header",
                "bad_signature",
                replace(good, header=good.header.replace(b"assess", b"assest")),
            ),
            ("a bare hash as the proof", "bad_signature", replace(good, proof=merkle.leaf_hash(good.header))),
            ("a path that is too long", "bad_signature", replace(good, proof=good.proof + bytes(32))),
            (
                "a signature from another domain",
                "bad_signature",
                replace(good, proof=key_of("billing").prove(Domain.CALL, [merkle.leaf_hash(good.header)])[0]),
            ),
            ("a changed payload", "altered_payload", replace(good, payload=b'{"amount":999}')),
            ("a changed salt", "altered_payload", replace(good, salt=flipped(good.salt))),
            ("a frame from two minutes ago", "stale_frame", stamped(-120_000)),
            ("a frame from two minutes ahead", "stale_frame", stamped(120_000)),
            ("a malformed frame_id", "bad_frame_id", sign(root(frame_id="HF-1"))),
            (
                "another sender's frame_id",
                "bad_frame_id",
                sign(root(frame_id=ids.frame_id("gateway", NOW, "x"))),
            ),
            (
                "a frame_id of another day",
                "bad_frame_id",
                sign(root(frame_id=ids.frame_id("billing", NOW - DAY, "x"))),
            ),
            (
                "a reply with an id of its own",
                "bad_frame_id",
                reply(frame_id=ids.frame_id("tax-agent", NOW, "x")),
            ),
            ("a root in another's context", "forged_context", sign(root(context_id=other.header.context_id))),
            ("a child in another context", "forged_context", reply(context_id=other.header.context_id)),
            ("a root anchored earlier", "changed_anchor", sign(root(anchor=NOW - 1000))),
            ("a child with another anchor", "changed_anchor", reply(anchor=NOW + 2000)),
            ("a parent that does not travel", "invented_parent", replace(reply(), parents=())),
            ("a parent sealed by the sender", "invented_parent", self_sealed),
            (
                "a link to another hash",
                "invented_parent",
                reply(parents=(Link(task.header.frame_id, "0" * 64),)),
            ),
            ("an answer to another's task", "foreign_parent", reply(by="clerk-agent")),
            ("an agent's root", "not_an_originator", sign(root("tax-agent", "clerk-agent", "file", {}))),
            ("a sender that names a user", "forged_user", sign(root(user=User("boss", ("admin",))))),
            ("an agent that raises its user's role", "forged_user", reply(user=User("billing", ("admin",)))),
            ("an artifact that was never handed over", "foreign_artifact", reply(artifacts=(stolen,))),
            (
                "a skill that is not listed",
                "forbidden_receiver",
                sign(root("billing", "clerk-agent", "file", {})),
            ),
            ("a reply to someone else", "forbidden_receiver", reply(receiver="gateway")),
            ("a note from a sender", "forbidden_receiver", sign(root(kind="note"))),
            (
                "a decision from a service",
                "forbidden_receiver",
                sign(root("billing", "engine", "decide", {})),
            ),
            ("an agent that does not exist", "unknown_receiver", sign(root("gateway", "nobody"))),
            ("a skill that does not exist", "unknown_skill", sign(root("gateway", skill="evade"))),
            ("a version that does not exist", "unknown_version", sign(root(version="9.9"))),
            (
                "no such workflow",
                "unknown_workflow",
                sign(root("gateway", "engine", "start", {"workflow": "x"})),
            ),
            ("input of the wrong type", "protocol_violation", sign(root(payload={"amount": "100"}))),
            ("output of the wrong type", "protocol_violation", reply({"tax_rate": "0.13"})),
            ("an agent that skips", "protocol_violation", reply(status="skipped")),
        ]
    )
    yield "a reply after the deadline", "expired_parent", sign(late), NOW + DAY


def records():
    desk, router = Desk(), key_of("router")
    admission = Admission(desk.project, desk.keyring, router.key_id)
    frames = compose.sign(key_of("billing"), [desk.root(payload={"amount": n, "名": "值"}) for n in range(7)])
    entries = [entry for frame in frames for entry in admission.admit(lineage.read_header(frame), frame, NOW)]
    batch = sealing.seal(entries, router, admission.known)
    good = batch[2]
    [by_agent] = key_of("tax-agent").prove(Domain.SEAL, [merkle.leaf_hash(good.seal)])
    agents_seal = good.seal.replace(router.key_id.encode(), key_of("tax-agent").key_id.encode())
    yield from ((f"frame {index + 1} of a batch of seven", None, batch[index]) for index in (0, 2, 5, 6))
    yield "a reply", None, desk.send(desk.reply(desk.send(desk.root()), {"tax_rate": 0.13})).record
    yield "an erased frame", None, replace(good, salt=None, payload=None)
    yield "a changed payload", "altered_payload", replace(good, payload=b'{"amount":9}')
    yield "another frame's header", "bad_signature", replace(good, header=batch[3].header)
    yield "a changed seal", "bad_signature", replace(good, seal=good.seal.replace(b"analyst", b"auditor"))
    yield "a changed path", "bad_signature", replace(good, seal_proof=flipped(good.seal_proof))
    yield "a seal signed by an agent", "bad_signature", replace(good, seal_proof=by_agent)
    yield "a seal that names an agent's key", "unknown_key", replace(good, seal=agents_seal)


def call_vectors():
    desk = Desk()
    task = desk.send(desk.root())

    def call(sender="tax-agent", to="auditor", now=NOW, **more):
        return calls.sign_call(
            key_of(sender), to=to, op="answered", args=None, nonce="abc123", now=now, **more
        )

    yield "a call with a grant and a body", None, call(grant=task.sealed, body=b"chunk")
    yield "a call for another service", "misdirected", call(to="memory")
    yield "an old call", "stale_frame", call(now=NOW - 120_000)
    yield "a changed body", "altered_payload", call(body=b"chunk").replace(b"chunk", b"chink")
    yield "another's grant", "no_grant", call("clerk-agent", grant=task.sealed)


def signing():
    for size, domain in ((1, Domain.FRAME), (2, Domain.SEAL), (5, Domain.FRAME), (8, Domain.CALL)):
        items = [f'{{"item":{index}}}'.encode() for index in range(size)]
        leaves = [merkle.leaf_hash(item) for item in items]
        yield {
            "signer": "billing",
            "domain": domain.value.hex(),
            "items": [item.hex() for item in items],
            "root": merkle.tree(leaves)[0].hex(),
            "proofs": [proof.hex() for proof in key_of("billing").prove(domain, leaves)],
        }


def identifiers():
    for sender, anchor, seed in (("billing", NOW, "invoice 1"), ("gateway", 20_000 * DAY - 1, "发票")):
        frame_id = ids.frame_id(sender, anchor, seed)
        context_id = ids.context_id(sender, frame_id)
        yield {
            "sender": sender,
            "anchor": anchor,
            "seed": seed,
            "frame_id": frame_id,
            "context_id": context_id,
            "replier": "tax-agent",
            "reply_id": ids.reply_id("tax-agent", anchor, frame_id),
            "replier_artifact_prefix": ids.artifact_prefix("tax-agent", context_id),
        }


def files():
    def held(record):
        return {"header": json.loads(record.header), "payload": json.loads(record.payload or b"null")}

    structs = {
        "header": wire.Header,
        "seal": wire.Seal,
        "failure": Failure,
        "call": calls.CallHeader,
        "trust": Trust,
        "artifact": ArtifactInfo,
    }
    models = {"agent": AgentContract, "sender": SenderContract, "rule": Rule, "workflow": Workflow}
    dialect = {"$schema": "https://json-schema.org/draft/2020-12/schema"}
    made = {f"schemas/{name}.json": dialect | msgspec.json.schema(kind) for name, kind in structs.items()}
    made |= {f"schemas/{name}.json": dialect | model.model_json_schema() for name, model in models.items()}
    made["vectors/keys.json"] = {
        "seeds": {name: seed_of(name).hex() for name in NAMES},
        "trust": json.loads(Desk().keyring.dump()),
    }
    made["vectors/identifiers.json"] = list(identifiers())
    made["vectors/signing.json"] = list(signing())
    made["vectors/records.json"] = [
        {
            "name": name,
            "code": code,
            "message": wire.pack(Records(1, [record])).hex(),
            **({} if code else held(record)),
        }
        for name, code, record in records()
    ]
    made["vectors/submissions.json"] = {
        "agents_yaml": AGENTS,
        "cases": [
            {"name": name, "code": code, "now": now, "message": wire.pack(Submissions(1, [frame])).hex()}
            for name, code, frame, now in submissions()
        ],
    }
    made["vectors/calls.json"] = [
        {"name": name, "code": code, "to": "auditor", "now": NOW, "message": data.hex()}
        for name, code, data in call_vectors()
    ]
    return {
        REPO / "protocol" / path: json.dumps(v, indent=1, ensure_ascii=False) + "\n"
        for path, v in made.items()
    }


if __name__ == "__main__":
    for path, text in files().items():
        path.write_text(text)
