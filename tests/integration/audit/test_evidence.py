import io
import json
import zipfile
from hashlib import sha256

import pytest
from pyhanko.pdf_utils.reader import PdfFileReader
from pyhanko.sign.validation import validate_pdf_signature
from pyhanko_certvalidator import ValidationContext
from pypdf import PdfReader

from hyperframes.protocol.errors import ForbiddenError, NotFoundError, RejectedError
from hyperframes.protocol.ids import digest
from tests.projects import cli, eventually, write_project

TEXT = "供应商 <b>#[x]</b> \x1b[31m125000.00"


@pytest.fixture(scope="module")
def run(office):
    source = office.project / "发票.csv"
    source.write_text("vendor,amount\n甲,125000.00\n")
    return office.approved(TEXT, comment="同意 #emph[yes]", files={"ledger": source})


def test_a_run_is_traced_through_its_child_run_and_decision_to_the_upload(office, run):
    trace = office.trace(run.run_id)
    seen = set()
    for frame in trace["frames"]:
        assert {*frame["parents"], *frame["references"]} <= seen
        seen.add(frame["frame_id"])
    assert [frame["skill"] for frame in trace["frames"] if frame["sender"] == "clerk-agent"] == [
        "file",
        "file",
    ]
    [decision] = trace["decisions"]
    assert (decision["user"], decision["operation"], decision["accepted"]) == ("李娜", "CONFIRM", True)
    assert decision["shown"]["show"] == TEXT
    [upload] = [file for file in trace["files"] if file["made_by"] is None]
    assert upload["sha256"] == sha256((office.project / "发票.csv").read_bytes()).hexdigest()
    assert any(step["permissions"] == ["CLERK_FILE"] for steps in trace["steps"].values() for step in steps)


def test_the_terminal_tree_shows_text_as_text(office, run):
    drawn = cli(office.project, "trace", run.run_id)
    assert "李娜 decided CONFIRM: 同意 #emph[yes]" in drawn.stdout
    assert "uploaded 发票.csv" in drawn.stdout
    assert "\x1b" not in drawn.stdout


def test_a_frame_is_traced_with_what_came_of_it(office, run):
    first = next(frame for frame in office.trace(run.run_id)["frames"] if frame["sender"] == "clerk-agent")
    assert len(office.trace(first["frame_id"])["decisions"]) == 1


def test_a_trace_shows_each_role_what_it_may_see(office, run):
    shown = office.trace(run.run_id, user="olga", role="operator")
    assert shown["withheld"]
    assert "125000" not in json.dumps(shown)
    assert not any(frame.get("erased") for frame in shown["frames"])
    with pytest.raises(NotFoundError):
        office.trace(run.run_id, user="bob", role="analyst")


@pytest.mark.parametrize("role", ["analyst", "operator"])
@pytest.mark.parametrize(
    "path",
    ["evidence/{}", "traces/{}/lines", "ledger/checkpoints", "ledger/audit"],
    ids=lambda path: path[:12],
)
def test_only_an_admin_or_auditor_may_export(office, run, role, path):
    with pytest.raises(ForbiddenError):
        office.http("local", role).content("/v1/" + path.format(run.run_id))


def test_an_id_that_is_wrong_or_unknown_is_named(office):
    with pytest.raises(RejectedError, match="not the id of a frame"):
        office.trace("HF-123")
    with pytest.raises(NotFoundError, match="not in this ledger"):
        office.trace("ctx-" + "0" * 32)


def test_a_pack_holds_the_whole_story_and_a_signed_pdf(office, run):
    pack = office.http("aud", "auditor").content(f"/v1/evidence/{run.run_id}", sources=1)
    assert office.verdict(pack, report=TEXT.encode()).report.made_by == "clerk-agent"
    with zipfile.ZipFile(io.BytesIO(pack)) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    by_end = {name.split("/", 2)[-1]: content for name, content in members.items()}
    assert by_end["发票.csv"] == (office.project / "发票.csv").read_bytes()
    assert by_end["workflows/approve.yaml"] == (office.project / "workflows/approve.yaml").read_bytes()
    assert json.loads(members["decisions.json"])[0]["comment"] == "同意 #emph[yes]"
    text = PdfReader(io.BytesIO(members["evidence.pdf"])).pages[0].extract_text()
    assert "#emph[yes]" in text
    assert "李娜" in text
    [signature] = PdfFileReader(io.BytesIO(members["evidence.pdf"])).embedded_signatures
    status = validate_pdf_signature(signature, ValidationContext(trust_roots=[signature.signer_cert]))
    assert status.bottom_line


def test_a_pack_without_payloads_verifies_and_holds_none(office, run):
    pack = office.pack(run.run_id, payloads=0)
    assert office.verdict(pack, report=TEXT.encode()).ok
    with zipfile.ZipFile(io.BytesIO(pack)) as archive:
        assert not any(
            b"125000" in archive.read(name) for name in archive.namelist() if name.endswith(".json")
        )
        assert "同意" not in PdfReader(archive.open("evidence.pdf")).pages[0].extract_text()
        entries = [json.loads(line) for line in archive.read("frames.jsonl").splitlines()]
    from_router = {entry["frame_id"][12:20] for entry in entries if entry["payload"] or entry["salt"]}
    assert from_router == {digest("router")[:8]}


def test_an_upload_does_not_pass_for_something_that_the_run_made(office, run):
    verdict = office.verdict(office.pack(run.run_id), report=(office.project / "发票.csv").read_bytes())
    assert [finding.code for finding in verdict.findings] == ["report_differs"]


def test_the_commands_export_and_then_verify_in_a_folder_with_no_project(office, run, tmp_path):
    assert cli(office.project, "evidence", run.run_id, "--out", tmp_path / "e.zip").returncode == 0
    assert cli(office.project, "trust", "--out", tmp_path / "trust.json").returncode == 0
    (tmp_path / "copy.txt").write_text(TEXT + " ")
    passed = cli(tmp_path, "verify", "e.zip", "--trust", "trust.json", "--json")
    assert (passed.returncode, json.loads(passed.stdout)["ok"]) == (0, True)
    failed = cli(tmp_path, "verify", "e.zip", "--trust", "trust.json", "--report", "copy.txt")
    assert (failed.returncode, "report_differs" in failed.stdout) == (1, True)


def test_a_key_rotated_and_a_rule_added_in_mid_run_leave_an_honest_pack(office):
    run = office.client.start("approve", {"text": "rotated"})
    [task] = eventually(lambda: office.client.tasks(run.run_id))
    before = {frame["signature"].split(":")[1] for frame in office.trace(run.run_id)["frames"]}
    rule = (
        "[{rule_id: mark, match: {skill: file}, actions: [{type: set_metadata, key: marked, value: true}]}]"
    )
    write_project(office.project, {"rules/mark.yaml": rule})
    assert cli(office.project, "keys", "rotate", "clerk-agent").returncode == 0

    def changed():
        [reply] = office.client.emit("clerk-agent", "file", {"text": "probe"})
        return reply.signature.split(":")[1] not in before and reply.metadata.get("marked")

    eventually(changed)
    office.client.decide(task, "CONFIRM")
    office.client.wait(run.run_id)
    pack = office.pack(run.run_id)
    assert office.verdict(pack).findings == []
    names = zipfile.ZipFile(io.BytesIO(pack)).namelist()
    assert len({name.split("/")[1] for name in names if name.startswith("rule-sets/")}) == 2


def test_a_cached_result_is_traced_to_the_run_that_made_it(office):
    old = office.client.run("keep", {"text": "cached"})
    eventually(
        lambda: office.http().get("/v1/ledger", dict, skill="cache_entry", context_id=old.run_id)["frames"]
    )
    with office.stack.held_down("clerk-agent"):
        new = office.client.run("keep", {"text": "cached"}, timeout=30)
    frames = office.trace(new.run_id)["frames"]
    assert any(frame["skill"] == "fallback_triggered" for frame in frames)
    assert next(frame["context_id"] for frame in frames if frame["sender"] == "clerk-agent") == old.run_id
    assert office.verdict(office.pack(new.run_id)).findings == []
