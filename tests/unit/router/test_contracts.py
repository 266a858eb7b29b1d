"""What the router enforces beyond the test vectors: versions, requirements, deadlines, provenance and pressure."""

import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from hyperframes.protocol import compose, wire
from hyperframes.protocol.errors import HyperFramesError, RejectedError
from hyperframes.protocol.keys import Keyring
from hyperframes.protocol.wire import Step, User
from hyperframes.router import lineage
from hyperframes.router.admission import Admission
from hyperframes.router.pressure import CRASHES_TO_OPEN, PROBE_MS, Pressure
from tests.desk import AGENTS, NOW, Desk, key_of

MINUTE = 60_000


def desk_where(old, new):
    assert old in AGENTS
    return Desk({"agents.yaml": AGENTS.replace(old, f"{old}\n{new}")})


def refusal(act):
    with pytest.raises(HyperFramesError) as refused:
        act()
    return refused.value


VERSIONS = """\
        version: "1.3"
        retired: ["1.1"]
        versions:
          "1.2":
            input_schema: {type: object, required: [sum]}
            output_schema: {type: object, required: [rate], error_handling: {on_missing_input: structured_error}}"""


def test_each_version_has_its_own_schemas():
    desk = desk_where("      assess:", VERSIONS)
    assert desk.send(desk.root()).seal.version == "1.3"
    old = desk.send(desk.root(payload={"sum": 1}, version="1.2"))
    assert desk.send(desk.reply(old, {"rate": 1})).seal.version == "1.2"
    assert refusal(lambda: desk.send(desk.reply(old, {"tax_rate": 1}))).code == "protocol_violation"
    assert refusal(lambda: desk.send(desk.root(version="1.2"))).code == "protocol_violation"


def test_a_retired_version_is_refused_with_those_to_use():
    desk = desk_where("      assess:", VERSIONS)
    error = refusal(lambda: desk.send(desk.root(version="1.1")))
    assert (error.code, error.message) == (
        "retired_version",
        "tax-agent.assess: version 1.1 is retired; send 1.2, 1.3",
    )


@pytest.mark.parametrize(
    ("metadata", "has"), [({"data_quality_score": 0.5}, "= 0.5"), ({}, "no data_quality_score")]
)
def test_poor_data_is_refused_with_the_reason(metadata, has):
    desk = desk_where(
        "      assess:", "        requires: [{condition: data_quality_score >= 0.85, reason: Mend it.}]"
    )
    assert desk.send(desk.root(metadata={"data_quality_score": 0.85}))
    error = refusal(lambda: desk.send(desk.root(metadata=metadata)))
    assert error.code == "requirement_not_met"
    assert has in error.message
    assert error.message.endswith("Mend it.")


def test_a_slow_source_gets_the_fallback_value_marked_as_such():
    desk = desk_where(
        "      file:", "        requires: [{condition: source_latency_ms <= 300, otherwise: fallback}]"
    )
    _, reply = desk.submit(
        desk.sign(desk.root("gateway", "clerk-agent", "file", {}, metadata={"source_latency_ms": 301}))
    )
    assert desk.delivered == []
    assert (reply.header.status, reply.payload(), reply.metadata["fallback"]) == (
        "skipped",
        {"filed": False},
        True,
    )


def test_an_agent_works_only_for_its_roles():
    desk = desk_where("    timeout: 10m", "    roles: [accountant]")
    for role in ("accountant", "admin"):
        assert desk.send(desk.root("gateway", user=User("someone", (role,))))
    assert refusal(lambda: desk.send(desk.root())).code == "forbidden_role"


def test_the_seal_grants_the_contracts_permissions_until_its_timeout():
    desk = Desk()
    seal = desk.send(desk.root(expires_at=NOW + 1000 * MINUTE)).seal
    assert (seal.permissions, seal.expires_at) == (("TAX_READ",), NOW + 10 * MINUTE)


def test_asking_another_agent_does_not_extend_a_deadline():
    desk = Desk()
    task = desk.send(desk.root())
    assert (
        desk.send(desk.child("tax-agent", task, "clerk-agent", "file", {})).seal.expires_at
        == task.seal.expires_at
    )


def test_agents_that_ask_each_other_for_ever_are_stopped():
    desk = desk_where("    timeout: 10m", "    callers: [billing, tax-agent]")
    task = desk.send(desk.root())
    for _ in range(wire.MAX_HOPS):
        task = desk.send(desk.child("tax-agent", task, "tax-agent", "assess", {"amount": 1}))
    assert (
        refusal(lambda: desk.send(desk.child("tax-agent", task, "tax-agent", "assess", {"amount": 1}))).code
        == "hop_limit"
    )


def test_an_oversized_payload_is_refused():
    desk = Desk()
    draft = desk.root(payload={"amount": 1, "note": "x" * wire.MAX_PAYLOAD_BYTES})
    assert refusal(lambda: desk.send(draft)).code == "oversized_frame"


def engine_start(desk):
    start = {"receiver": "tax-agent", "skill": "assess", "payload": {"amount": 1}}
    return desk.send(desk.root("gateway", "engine", "start", start, user=User("someone", ("analyst",))))


def test_provenance_counts_data_steps_and_frames_stay_the_same_size():
    desk = Desk()
    last, sizes = engine_start(desk), []
    for _ in range(30):
        task = desk.send(desk.child("engine", last, "tax-agent", "assess", {"amount": 1}))
        last = desk.send(
            desk.reply(task, {"tax_rate": 1}, steps=(Step("source_fetch", "sha256:" + "0" * 64, NOW),))
        )
        sizes.append(len(last.record.seal))
    assert (last.seal.chain_length, len(last.seal.provenance)) == (61, wire.INLINE_STEPS)
    fetch, assess = last.view().provenance[-2:]
    assert (fetch.step, fetch.service, fetch.permissions) == ("source_fetch", "tax-agent", ("TAX_READ",))
    assert (assess.step, assess.data_hash) == ("assess", f"sha256:{last.header.payload_hash}")
    assert sizes[-1] == sizes[10]


def test_a_join_cannot_mix_two_requests():
    desk = Desk()
    first, second = engine_start(desk), engine_start(desk)
    join = desk.child("engine", first, "clerk-agent", "file", {})
    join.header.parents += (second.link,)
    join.parents += (second.sealed,)
    assert refusal(lambda: desk.send(join)).code == "forged_context"


def test_debug_mode_adds_a_trace():
    desk = desk_where("    timeout: 10m", "    debug_mode: true")
    reply = desk.send(desk.reply(desk.send(desk.root()), {"tax_rate": 1}))
    assert [line.split(": ")[1] for line in reply.view().debug_trace] == [
        "billing -> tax-agent",
        "tax-agent -> billing",
    ]
    assert Desk().send(Desk().root()).view().debug_trace is None


@pytest.mark.parametrize(("field", "code"), [("revoked_at", "revoked_key"), ("not_after", "expired_key")])
def test_a_key_is_refused_once_it_has_ended(field, code):
    desk = Desk()
    keys = desk.keyring.keys.values()
    desk.keyring = Keyring(
        replace(key, **{field: NOW + 1}) if key.owner == "billing" else key for key in keys
    )
    assert desk.send(desk.root())
    desk.now += 2
    assert refusal(lambda: desk.send(desk.root())).code == code


@given(st.data())
def test_no_changed_byte_is_admitted_and_none_crashes(data):
    desk = Desk()
    frame = compose.sign(key_of("tax-agent"), [desk.reply(desk.send(desk.root()), {"tax_rate": 1})] * 3)[1]
    message = bytearray(wire.pack(wire.Submissions(1, [frame])))
    message[data.draw(st.integers(0, len(message) - 1))] ^= data.draw(st.integers(1, 255))
    try:
        frames = wire.parse(wire.SUBMISSIONS, bytes(message), "message").frames
        admitted = [desk.submit(each)[0] for each in frames]
    except RejectedError:
        admitted = []
    # A proof's size can be changed to that of a tree in which the leaf has the same path, which alters nothing.
    assert all((each.record.header, each.body) == (frame.header, frame.payload) for each in admitted)


class Pressed:
    def __init__(self, desk):
        self.desk, self.pressure = desk, Pressure(desk.project)

    def send(self, draft):
        desk, frame = self.desk, self.desk.sign(draft)
        admission = Admission(desk.project, desk.keyring, key_of("router").key_id)
        self.pressure.admit(admission.admit(lineage.read_header(frame), frame, desk.now), desk.now)
        return desk.submit(frame)[0]


def test_a_rate_quota_refuses_for_now():
    desk = desk_where("    timeout: 10m", "    rate: 2/s")
    router = Pressed(desk)
    router.send(desk.root()), router.send(desk.root())
    error = refusal(lambda: router.send(desk.root()))
    assert (error.code, error.retryable) == ("rate_limited", True)
    desk.now += 500
    assert router.send(desk.root())


def test_the_circuit_opens_after_repeated_crashes_and_closes_on_a_good_probe():
    desk = Desk()
    router, crash = Pressed(desk), {"code": "skill_failure", "message": ""}
    for _ in range(CRASHES_TO_OPEN):
        router.send(desk.reply(router.send(desk.root()), crash, status="error"))
    assert refusal(lambda: router.send(desk.root())).code == "circuit_open"
    assert router.send(desk.root("gateway", "clerk-agent", "file", {}))
    desk.now += PROBE_MS
    probe = router.send(desk.root())
    assert refusal(lambda: router.send(desk.root())).code == "circuit_open"
    router.send(desk.reply(probe, {"tax_rate": 1}))
    assert router.send(desk.root())


def test_a_backlog_is_counted_in_frames_by_how_full_the_latest_messages_were():
    pressure = Pressure(Desk().project)
    for frames in (100, 100, 1, 1):
        pressure.packed("engine", frames)
    for messages, frames in ((0, 0), (2, 2), (3, 102), (8, 404)):
        pressure.measured("engine", messages)
        assert pressure.backlog["engine"] == frames


def test_only_the_engine_may_mark_a_task_as_quick():
    desk = Desk()
    assert desk.send(
        desk.child("engine", engine_start(desk), "tax-agent", "assess", {"amount": 1}, quick=True)
    )
    assert refusal(lambda: desk.send(desk.root(quick=True))).code == "malformed_frame"


def test_a_backlog_holds_back_new_work_but_not_a_run_in_progress():
    desk = Desk()
    router, start = Pressed(desk), engine_start(desk)
    router.pressure.backlog["tax-agent"] = 10_000
    error = refusal(lambda: router.send(desk.root()))
    assert (error.code, error.retryable) == ("overloaded", True)
    assert router.send(desk.child("engine", start, "tax-agent", "assess", {"amount": 1}))
