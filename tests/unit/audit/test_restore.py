import json
import zipfile

import pytest

from tests.projects import REPO, cli

BACKUP = REPO / "tests" / "fixtures" / "stored" / "1" / "backup.zip"


def own_data(project):
    (project / ".hyperframes" / "data").mkdir(parents=True)
    (project / ".hyperframes" / "data" / "mine").write_text("precious")


def test_a_folders_own_data_is_never_lost(tmp_path):
    own_data(tmp_path)
    refused = cli(tmp_path, "restore", BACKUP)
    assert (refused.returncode, "--force" in refused.stderr) == (2, True)
    aside = json.loads(cli(tmp_path, "restore", BACKUP, "--force", "--json").stdout)["set_aside"]
    assert (tmp_path / aside / "data" / "mine").read_text() == "precious"
    keys = list((tmp_path / ".hyperframes" / "keys").rglob("*"))
    assert keys
    assert not any(path.stat().st_mode & 0o077 for path in keys)


@pytest.mark.parametrize(
    "damage", [lambda b: b[:-100], lambda b: b[:300] + bytes(600) + b[900:]], ids=["cut", "zeroed"]
)
def test_a_damaged_backup_changes_nothing(tmp_path, damage):
    own_data(tmp_path)
    (tmp_path / "b.zip").write_bytes(damage(BACKUP.read_bytes()))
    refused = cli(tmp_path, "restore", "b.zip", "--force")
    assert (refused.returncode, "nothing was changed" in refused.stderr) == (2, True)
    assert (tmp_path / ".hyperframes" / "data" / "mine").exists()
    assert sorted(path.name for path in tmp_path.iterdir()) == [".hyperframes", "b.zip"]


def test_a_backup_of_a_later_format_is_refused(tmp_path):
    with zipfile.ZipFile(tmp_path / "b.zip", "w") as archive:
        archive.writestr("backup.json", '{"version": 2}')
    assert "upgrade" in cli(tmp_path, "restore", "b.zip").stderr
