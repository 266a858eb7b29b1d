"""The product as a user gets it: the built wheel, in an environment of its own, outside the checkout."""

import os
import subprocess
import sys

import pytest

from tests.projects import REPO

USERS_PYTHON = "3.15"  # The other tests run on the one in .python-version.


def install(folder, requirement):
    uv = [sys.executable, "-m", "uv", "--quiet"]
    subprocess.run([*uv, "venv", "--python", USERS_PYTHON, folder], check=True)
    options = ["--python", folder, "--constraint", REPO / "constraints.txt"]
    subprocess.run([*uv, "pip", "install", *options, requirement, "pytest"], check=True)
    return folder / "bin"


def runner(programs, cwd):
    unwanted = ("PYTHONPATH", "VIRTUAL_ENV", "PYTHONDONTWRITEBYTECODE")
    environment = {name: value for name, value in os.environ.items() if name not in unwanted}
    environment["PATH"] = f"{programs}{os.pathsep}{environment['PATH']}"

    def run(*command, status=0):
        done = subprocess.run(
            list(map(str, command)),
            cwd=cwd,
            env=environment,
            capture_output=True,
            text=True,
            stdin=subprocess.DEVNULL,
        )
        assert done.returncode == status, done.stdout + done.stderr
        assert "Traceback" not in done.stderr
        return done

    return run


@pytest.fixture(scope="session")
def installed(tmp_path_factory):
    folder = tmp_path_factory.mktemp("installed")
    subprocess.run(
        [sys.executable, "-m", "uv", "build", "--quiet", "--wheel", "--out-dir", folder, REPO], check=True
    )
    return install(folder / "venv", next(folder.glob("*.whl")))


@pytest.fixture
def sh(installed, tmp_path):
    """Runs a command in an empty folder, and checks its exit status."""
    return runner(installed, tmp_path)
