import io
import json
import stat
from concurrent.futures import ThreadPoolExecutor

from hyperframes.cli.audit import check_ledger
from hyperframes.protocol.evidence_checks import verify_pack
from hyperframes.protocol.keys import Keyring
from tests.integration.audit.office import STORED, clerks_project, office_in
from tests.projects import cli, eventually


def test_a_backup_of_a_busy_stack_resumes_elsewhere(office, tmp_path):
    ended = office.approved("ended")
    waiting = office.client.start("approve", {"text": "waiting"})
    eventually(lambda: office.client.tasks(waiting.run_id))
    busy = [office.client.start("keep", {"text": str(n), "wait_for": "gate-3"}) for n in range(10)]
    with ThreadPoolExecutor() as pool:
        saving = pool.submit(cli, office.project, "backup", tmp_path / "saved.zip")
        while not saving.done():
            assert office.client.run("keep", {"text": "meanwhile"}).status == "COMPLETED"
    (office.project / "gate-3").touch()
    assert saving.result().returncode == 0, saving.result().stderr
    assert stat.S_IMODE((tmp_path / "saved.zip").stat().st_mode) == 0o600
    assert "hyperframes down" in cli(office.project, "restore", tmp_path / "saved.zip").stderr

    project = clerks_project(tmp_path / "elsewhere")
    assert cli(project, "restore", tmp_path / "saved.zip").returncode == 0
    (project / "gate-3").touch()
    with office_in(project) as restored:
        client = restored.client
        client.decide(client.tasks(waiting.run_id)[0], "CONFIRM")
        outputs = [client.wait(run.run_id, timeout=60).output["text"] for run in (waiting, *busy)]
        assert outputs == ["waiting", *map(str, range(10))]
        assert client.read(client.get(ended.run_id).output["duplicate"]) == b"ended"
        assert office.verdict(restored.pack(ended.run_id)).ok
        assert check_ledger(restored.http()).findings == []


def test_the_stored_project_of_the_first_release_still_opens(tmp_path):
    stored = json.loads((STORED / "1" / "runs.json").read_text())
    trust = Keyring.parse((STORED / "1" / "trust.json").read_bytes())
    assert cli(clerks_project(tmp_path), "restore", STORED / "1" / "backup.zip").returncode == 0
    with office_in(tmp_path) as office:
        client = office.client
        assert client.read(client.get(stored["ended"]).output["duplicate"]).decode() == stored["text"]
        assert all(
            f["erased"] for f in office.trace(stored["forgotten"])["frames"] if f["sender"] != "auditor"
        )
        client.decide(client.tasks(stored["waiting"])[0], "CONFIRM")
        assert client.wait(stored["waiting"], timeout=60).output["text"] == stored["text"]
        for run in ("ended", "forgotten", "waiting"):
            assert verify_pack(io.BytesIO(office.pack(stored[run])), trust).findings == []
        assert cli(tmp_path, "audit", "--against", STORED / "1" / "checkpoints.jsonl").returncode == 0
