import json
from concurrent.futures import ThreadPoolExecutor
from urllib.request import Request, urlopen

import pytest

from hyperframes.cli.audit import check_ledger
from hyperframes.protocol import ids, names
from hyperframes.protocol.audits import Forget, Forgotten
from hyperframes.protocol.errors import ConflictError, ForbiddenError, NotFoundError, RejectedError
from hyperframes.sdk.streams import EARLIER, Stream
from tests.integration.audit.office import clerks_project, office_in
from tests.projects import cli, eventually


def forget(office, subject, **who):
    return office.http(**who).post("/v1/erasures", Forget(subject), Forgotten)


def test_forget_leaves_the_marker_in_no_file_and_every_chain_verifiable(office, tmp_path):
    marker = "MARKER-7f3a91"
    (tmp_path / "source.txt").write_text(marker * 200_000)
    run = office.approved(marker, comment=marker, files={"source": tmp_path / "source.txt"})
    other = office.approved("a neighbour")
    earlier_pack = office.pack(run.run_id)
    holders = " ".join(office.holding(marker))
    assert all(store in holders for store in ("appendonly", "HF_LEDGER", "HF_ARTIFACTS"))

    erased = cli(office.project, "forget", run.run_id, "--json")

    assert office.holding(marker) == []
    done = json.loads(erased.stdout)
    assert (done["artifacts"], done["shared_uploads"]) == (3, [])
    frames = office.trace(run.run_id)["frames"]
    assert all(frame["erased"] for frame in frames if frame["sender"] != "auditor")
    assert done["record"] in [frame["frame_id"] for frame in frames if frame["skill"] == "erasure_done"]
    assert next(frame for frame in frames if frame["skill"] == "erasure")["metadata"]["by"] == "local"
    for pack in (earlier_pack, office.pack(run.run_id), office.pack(other.run_id)):
        assert office.verdict(pack).findings == []
    assert check_ledger(office.http()).findings == []
    assert office.client.read(office.client.get(other.run_id).output["duplicate"]) == b"a neighbour"
    with pytest.raises(NotFoundError):
        office.client.get(run.run_id)
    assert forget(office, run.run_id).context_id == run.run_id


def test_contexts_that_share_messages_are_erased_one_by_one_through_a_rebuild_and_a_restart(office):
    with ThreadPoolExecutor(24) as pool:
        runs = list(pool.map(lambda n: office.client.run("keep", {"text": f"SHARED-{n:02}-"}), range(24)))
    with office.stack.replica("auditor"), ThreadPoolExecutor(6) as pool:
        list(pool.map(lambda run: forget(office, run.run_id), runs[:12]))
    office.stack.kill("nats")
    with office.stack.held_down("auditor"):
        for file in (office.stack.settings.state / "data" / "auditor").glob("index-0.sqlite*"):
            file.unlink()
    assert [n for n in range(24) if office.holding(f"SHARED-{n:02}-")] == list(range(12, 24))
    assert [office.client.get(run.run_id).output["text"] for run in runs[12:]] == [
        run.output["text"] for run in runs[12:]
    ]
    assert check_ledger(office.http()).findings == []
    assert office.verdict(office.pack(runs[0].run_id)).ok


def test_a_run_in_progress_is_left_alone_until_it_is_cancelled(office):
    run = office.client.start("approve", {"text": "LIVE-MARKER"})
    with pytest.raises(ConflictError, match="hyperframes cancel"):
        forget(office, run.run_id)
    eventually(lambda: office.client.tasks(run.run_id))
    office.client.cancel(run.run_id, comment="LIVE-MARKER")
    forget(office, run.run_id)
    assert office.holding("LIVE-MARKER") == []


def test_only_an_admin_forgets_and_only_a_whole_context_of_a_user(office):
    run = office.approved("kept")
    with pytest.raises(ForbiddenError):
        forget(office, run.run_id, role="auditor")
    with pytest.raises(RejectedError, match=f"part of {run.run_id}"):
        forget(office, office.trace(run.run_id)["decisions"][0]["frame_id"])
    rule_set = office.http().get("/v1/ledger", dict, skill="rule_set")["frames"][0]
    with pytest.raises(RejectedError, match="platform's own"):
        forget(office, rule_set["context_id"])
    assert office.client.get(run.run_id).output["text"] == "kept"


def test_an_upload_goes_with_the_last_context_that_uses_it(office):
    upload = office.client.upload(b"UPLOAD-MARKER", name="shared.txt")
    first, second = (office.client.run("keep", {"text": "x", "source": upload}) for _ in range(2))
    assert forget(office, first.run_id).shared_uploads == [upload.artifact_id]
    assert office.client.read(upload) == b"UPLOAD-MARKER"
    forget(office, second.run_id)
    assert office.holding("UPLOAD-MARKER") == []


def test_a_reply_that_comes_after_the_erasure_is_erased_too(office):
    frame_id = office.client.send("clerk-agent", "file", {"text": "LATE-MARKER", "wait_for": "gate-2"})
    eventually((office.project / "gate-2.waiting").exists)
    forget(office, frame_id)
    (office.project / "gate-2").touch()
    eventually(
        lambda: any(f["kind"] == "reply" and f.get("erased") for f in office.trace(frame_id)["frames"])
    )
    eventually(lambda: not office.holding("LATE-MARKER"))
    assert office.verdict(office.pack(frame_id)).findings == []


def test_an_erasure_that_a_crash_broke_off_is_finished(office):
    run = office.client.run("keep", {"text": "CRASH-MARKER"})
    with office.stack.held_down("memory"):
        request = Request(
            office.stack.status().url + "/v1/erasures",
            json.dumps({"id": run.run_id}).encode(),
            {"Authorization": f"Bearer {office.token('root', 'admin')}"},
        )
        with pytest.raises(TimeoutError):
            urlopen(request, timeout=0.5)
        eventually(lambda: any(frame["skill"] == "erasure" for frame in office.trace(run.run_id)["frames"]))
        office.stack.kill("gateway")
        office.stack.kill("auditor")
        assert office.holding("CRASH-MARKER")
    eventually(lambda: any(frame["skill"] == "erasure_done" for frame in office.trace(run.run_id)["frames"]))
    assert office.holding("CRASH-MARKER") == []
    assert check_ledger(office.http()).findings == []


async def test_a_message_that_was_copied_but_not_yet_deleted_leaves_nothing_behind(office):
    [reply] = office.client.emit("clerk-agent", "file", {"text": "HALFWAY-MARKER"})
    check_ledger(office.http())
    async with office.node("auditor") as node:
        partition = ids.partition(reply.context_id, node.partitions)
        stream = Stream(node, names.stream(partition))
        end = await stream.end()
        recent = [await stream.get(sequence) for sequence in range(max(end - 5, 1), end + 1)]
        message = [each for each in recent if each and b"HALFWAY-MARKER" in each.data][-1]
        await stream.append(message.subject, message.data, {EARLIER: str(message.sequence)})
    forget(office, reply.context_id)
    assert office.holding("HALFWAY-MARKER") == []
    assert check_ledger(office.http()).findings == []


def test_retention_forgets_what_is_old_and_ended_and_nothing_else(tmp_path):
    with office_in(clerks_project(tmp_path), {"HYPERFRAMES_RETENTION": "2s"}) as office:
        used = office.client.upload(b"WAITING-UPLOAD", name="used.txt")
        waiting = office.client.start("approve", {"text": "WAITING-TEXT", "source": used})
        office.client.upload(b"OLD-MARKER unused", name="unused.txt")
        office.approved("OLD-MARKER", comment="OLD-MARKER")
        office.client.emit("clerk-agent", "file", {"text": "OLD-MARKER"})
        assert office.holding("OLD-MARKER")
        eventually(lambda: not office.holding("OLD-MARKER"))
        assert office.client.read(used) == b"WAITING-UPLOAD"
        assert not any(frame.get("erased") for frame in office.trace(waiting.run_id)["frames"])
        assert check_ledger(office.http()).findings == []
        office.client.decide(office.client.tasks(waiting.run_id)[0], "CONFIRM")
        assert office.client.wait(waiting.run_id).output["text"] == "WAITING-TEXT"
