"""Projects for tests to start stacks on."""

import subprocess
import sys
import textwrap
import time
from pathlib import Path

import pytest

from hyperframes.cli.servers import cache_folder
from hyperframes.sdk.stack import copy_project

REPO = Path(__file__).parent.parent
SHARED = REPO.parent / "shared"


def shared(*parts):
    """A file or folder beside the checkout. Skips the test if it is absent."""
    path = SHARED.joinpath(*parts)
    if not path.exists():
        pytest.skip(f"{path} is absent")
    return path


def newer_nats():
    """The setting that picks NATS 2.10, which syncs each message to disk. Skips the test if that is absent."""
    program = cache_folder() / "tools" / "bin" / "nats-server"
    if not program.exists():
        pytest.skip("NATS 2.10 is missing; scripts/install-deploy-tools.sh gets it where it can be had")
    return {"HYPERFRAMES_NATS_SERVER": str(program)}


def write_project(folder, files):
    """Write files by their path in the project, each in one step."""
    for name, text in files.items():
        path = folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        draft = path.with_name(f".{path.name}")
        draft.write_text(textwrap.dedent(text))
        draft.replace(path)
    return folder


def example_project(folder, files=None):
    """A writable copy of the example project, with `files` laid over it."""
    return write_project(copy_project(shared("example"), folder), files or {})


def cli(project, *arguments, env=None, timeout=120):
    """Run the `hyperframes` command in a project's folder."""
    command = [sys.executable, "-P", "-m", "hyperframes.cli.main", *map(str, arguments)]
    return subprocess.run(
        command,
        cwd=project,
        env=env,
        capture_output=True,
        text=True,
        timeout=timeout,
        stdin=subprocess.DEVNULL,
    )


def eventually(check, seconds=30):
    """Poll until `check` gives something true, and give that."""
    deadline = time.monotonic() + seconds
    while not (found := check()):
        assert time.monotonic() < deadline, f"still not true after {seconds} s"
        time.sleep(0.05)
    return found
