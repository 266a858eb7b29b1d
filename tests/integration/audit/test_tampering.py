"""What `audit` finds after someone with the provisioner's rights has edited this test's own ledger."""

import asyncio
import json
from secrets import token_hex

import pytest
from msgspec import structs

from hyperframes.cli.audit import check_ledger
from hyperframes.protocol import compose, names, wire
from hyperframes.protocol.errors import RejectedError
from hyperframes.sdk.bus import now
from hyperframes.sdk.ledger import Ledger
from hyperframes.sdk.streams import EARLIER, Stream
from tests.integration.audit.office import clerks_project, office_in
from tests.projects import cli


@pytest.fixture(scope="module")
def office(tmp_path_factory):
    with office_in(
        clerks_project(tmp_path_factory.mktemp("tampered")), {"HYPERFRAMES_PARTITIONS": "1"}
    ) as office:
        yield office


async def tamper(office, change):
    """Record two notes in one message, checkpoint them, and put `change(records)` in their place."""
    async with office.node("gateway") as gateway, office.node("provisioner") as provisioner:
        drafts = [
            compose.root(
                "gateway",
                seed=token_hex(8),
                receiver="gateway",
                skill="x",
                payload=b"125000.00",
                now=now(),
                kind="note",
            )
            for _ in range(2)
        ]
        await asyncio.gather(*map(gateway.send, drafts))
        before = check_ledger(office.http()).findings
        stream = Stream(provisioner, names.stream(0))
        message = await stream.get(await stream.end())
        if records := change(wire.RECORDS.decode(message.data).frames):
            body = wire.pack(wire.Records(1, records))
            await stream.append(message.subject, body, {EARLIER: str(message.sequence)})
        await stream.destroy(message.sequence)
    found = [finding for finding in check_ledger(office.http()).findings if finding not in before]
    return [draft.header.frame_id for draft in drafts], found


@pytest.mark.parametrize(
    ("change", "codes"),
    [
        (lambda records: [], ["frame_removed", "frame_removed"]),
        (lambda records: records[:1], [None, "frame_removed"]),
        (lambda records: records[::-1], ["frame_reordered", "frame_reordered"]),
        (
            lambda records: [structs.replace(records[0], payload=b"925000.00"), records[1]],
            ["altered_payload", None],
        ),
        (
            lambda records: [records[0], structs.replace(records[1], salt=None, payload=None)],
            [None, "payload_removed"],
        ),
        (
            lambda records: [structs.replace(records[0], header=records[0].header + b" "), records[1]],
            ["bad_signature", None],
        ),
    ],
    ids=["deleted", "dropped", "reordered", "payload changed", "payload removed", "header changed"],
)
async def test_the_frame_that_was_touched_is_named(office, change, codes):
    frame_ids, findings = await tamper(office, change)
    named = [(finding.code, finding.place.partition("(")[2].rstrip(")")) for finding in findings]
    assert named == [(code, frame_id) for code, frame_id in zip(codes, frame_ids, strict=True) if code]


async def test_another_frame_in_a_frames_place_is_never_given_out_as_it(office):
    [frame_id, _], _ = await tamper(office, lambda records: records[::-1])
    async with office.node("engine") as engine:
        with pytest.raises(RejectedError, match="was removed or changed"):
            await Ledger(engine).frames([frame_id])


async def test_a_removed_frame_is_an_error_to_whoever_asks_for_it_and_outlives_the_index(office):
    [frame_id, _], _ = await tamper(office, lambda records: [])
    with pytest.raises(RejectedError, match="hyperframes audit"):
        office.trace(frame_id)
    office.client.emit("clerk-agent", "file", {"text": "after"})
    with office.stack.held_down("auditor"):
        for file in (office.stack.settings.state / "data" / "auditor").glob("index-0.sqlite*"):
            file.unlink()
    audited = cli(office.project, "audit", "--json")
    assert audited.returncode == 1
    assert {"frame_removed", "checkpoint_mismatch"} <= {
        f["code"] for f in json.loads(audited.stdout)["findings"]
    }


async def test_checkpoints_that_were_removed_are_missed(office):
    for _ in range(3):
        office.client.emit("clerk-agent", "file", {"text": "more"})
        check_ledger(office.http())
    cli(office.project, "audit", "--export", "saved.jsonl")
    async with office.node("provisioner") as provisioner:
        chain = Stream(provisioner, names.CHECKPOINT_STREAM)
        end = await chain.end()
        await chain.destroy(end - 1)
        assert "checkpoint_removed" in {finding.code for finding in check_ledger(office.http()).findings}
        with office.stack.held_down("auditor"):
            await chain.destroy(end)
            for file in (office.stack.settings.state / "data" / "auditor").glob("index-0.sqlite*"):
                file.unlink()
    # With the chain's end cut off and written anew, only the copy that was kept elsewhere can tell.
    saved = (office.project / "saved.jsonl").read_bytes()
    audited = cli(office.project, "audit", "--against", "saved.jsonl", "--export", "saved.jsonl")
    assert (audited.returncode, "checkpoint_replaced" in audited.stdout) == (1, True), audited.stderr
    assert (office.project / "saved.jsonl").read_bytes() == saved
