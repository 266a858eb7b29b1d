"""`up`, `down`, `serve`, `check`, `contracts sync` and `rules test`, as a user types them."""

import json
import os
import pty
import re
import signal
import socket
import stat
import subprocess
import sys
from pathlib import Path

import pytest

from hyperframes.cli.scaffold import init
from hyperframes.sdk.stack import Stack
from tests.integration.gateway.office import http
from tests.projects import cli, eventually, example_project

COMMAND = [sys.executable, "-P", "-m", "hyperframes.cli.main"]


@pytest.fixture
def project(tmp_path):
    yield example_project(tmp_path / "a project")
    Stack(tmp_path / "a project").stop()


def edit(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))


def alive(pid):
    status = Path(f"/proc/{pid}/stat")
    return status.exists() and status.read_text().rpartition(")")[2].split()[0] != "Z"


def refused(done, status, *words):
    assert done.returncode == status, done.stderr
    assert "Traceback" not in done.stderr
    assert all(word in done.stderr for word in words), done.stderr


def test_up_status_down(project):
    refused(cli(project, "status"), 1, "hyperframes up")
    assert cli(project, "up", "--detach").returncode == 0
    status = json.loads(cli(project, "status", "--json").stdout)
    pids = {service["name"]: service["pid"] for service in status["services"] if service["ready"]}
    assert {
        "nats",
        "redis",
        "router",
        "engine",
        "memory",
        "gateway",
        "counter-agent",
        "finance-agent",
    } <= pids.keys()
    assert len(set(pids.values())) == len(status["services"])
    assert stat.S_IMODE((project / ".hyperframes").stat().st_mode) == 0o700
    again = cli(project, "up", "--detach")
    assert "already up" in again.stderr
    page = project / ".hyperframes" / "console.html"
    [token] = set(re.findall(r'#token=([^"]+)', page.read_text()))
    assert page.as_uri() in again.stderr and token not in again.stdout + again.stderr
    assert stat.S_IMODE(page.stat().st_mode) == 0o600
    with http(status["url"], token) as browser:
        assert browser.get("/v1/me").json()["role"] == "admin"
    ours, theirs = pty.openpty()
    subprocess.run([*COMMAND, "up", "--detach"], cwd=project, stderr=theirs, check=True)
    assert f"{status['url']}/#token=" in os.read(ours, 65536).decode()
    os.close(ours)
    os.close(theirs)
    assert cli(project, "down").returncode == 0
    assert not any(map(alive, pids.values()))


@pytest.mark.parametrize("number", [pytest.param(signal.SIGINT, marks=pytest.mark.long), signal.SIGKILL])
def test_ending_up_leaves_no_process(project, number):
    with subprocess.Popen([*COMMAND, "up"], cwd=project, stderr=subprocess.PIPE, text=True) as up:
        next(line for line in up.stderr if "Ctrl-C" in line)
        status = Stack(project).status()
        up.send_signal(number)
    eventually(lambda: not any(map(alive, [status.pid, *(service.pid for service in status.services)])))


def test_a_busy_port_is_named(project):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        refused(cli(project, "up", "--detach", "--port", port), 2, f"port {port}", "in use", "choose another")


def test_a_missing_server_is_named(project):
    environment = os.environ | {"HYPERFRAMES_NATS_SERVER": "/nowhere/nats-server"}
    refused(cli(project, "up", "--detach", env=environment), 2, "HYPERFRAMES_NATS_SERVER", "not a program")


def test_code_that_breaks_its_contract_does_not_start(project):
    edit(project / "witness.py", "seen: int", "seen: str")
    refused(
        cli(project, "up", "--detach"),
        2,
        "witness-agent",
        "agents.yaml:",
        "seen may be integer, but must be string",
    )
    refused(cli(project, "check"), 1, "agents.yaml:", "contracts sync")
    assert Stack(project).settings.stack() is None


@pytest.fixture(scope="module")
def customised(tmp_path_factory):
    """The counter has an interpreter and variables of its own, and the witness a breakpoint."""
    project = example_project(tmp_path_factory.mktemp("customised"))
    wrapper = project / "own-python"
    wrapper.write_text(f'#!/bin/sh\nexport VIA=wrapper\nexec {sys.executable} "$@"\n')
    wrapper.chmod(0o755)
    edit(
        project / "agents.yaml",
        "    run: counter:agent\n",
        "    run: counter:agent\n    python: ./own-python\n    env: {SAYS: hi}\n",
    )
    edit(project / "counter.py", "note=count.note", "note=os.environ['VIA'] + os.environ['SAYS']")
    edit(project / "counter.py", "import asyncio", "import asyncio, os")
    edit(project / "agents.yaml", "    run: witness:agent\n", "    run: witness:agent\n    timeout: 1s\n")
    edit(project / "witness.py", "    return sighting", "    breakpoint()\n    return sighting")
    with Stack(project) as stack:
        yield stack


def test_an_agent_has_its_own_interpreter_and_environment(customised):
    done = cli(customised.project, "emit", "counter-agent", "bump", "--payload", '{"n": 1}', "--json")
    assert json.loads(done.stdout)["replies"][0]["payload"]["note"] == "wrapperhi"


def test_serve_debug_takes_an_agent_over_past_its_deadline_and_hands_it_back(customised):
    project = customised.project
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen([*COMMAND, "serve", "witness-agent", "--debug"], cwd=project, **pipes) as debugger:
        try:
            assert "Serving witness-agent" in debugger.stderr.readline()
            emit = [*COMMAND, "emit", "witness-agent", "witness", "--payload", '{"seen": 7}', "--json"]
            with subprocess.Popen(emit, cwd=project, stdout=subprocess.PIPE) as asker:
                assert "witness.py" in debugger.stdout.readline()
                with pytest.raises(subprocess.TimeoutExpired):
                    asker.wait(2)
                print("continue", file=debugger.stdin, flush=True)
                assert json.load(asker.stdout)["replies"][0]["payload"] == {"seen": 7}
        finally:
            debugger.terminate()
    eventually(lambda: customised.pid("witness-agent"))


def test_check_flags_a_breaking_change_until_it_has_a_version(project):
    assert cli(project, "check").returncode == 0
    edit(
        project / "agents.yaml",
        "required: [seen]\n          properties:\n            seen: {type: integer}\n        output",
        "required: [seen, by]\n          properties:\n            seen: {type: integer}\n        output",
    )
    refused(cli(project, "check"), 1, "agents.yaml:", "breaking change", "by is required")
    edit(project / "agents.yaml", "      witness:\n", '      witness:\n        version: "2.0"\n')
    assert cli(project, "check").returncode == 0


def test_check_warns_of_state_in_a_global(project):
    edit(
        project / "witness.py",
        "    return sighting",
        "    SEEN.append(sighting)\n    return sighting\n\n\nSEEN = []",
    )
    refused(cli(project, "check"), 0, "witness.py:15: warning", "`SEEN`", "ctx.memory")


def test_sync_writes_the_changed_skill_and_keeps_the_rest(project):
    edit(project / "agents.yaml", "agents:\n", "# The team.\nagents:\n")
    edit(
        project / "counter.py",
        "async def bump_slowly(count: Count, ctx: Context)",
        "async def bump_slowly(n: int, delay: float, ctx: Context)",
    )
    assert cli(project, "contracts", "sync", "--check").returncode == 1
    assert "counter-agent.bump_slowly" in cli(project, "contracts", "sync").stdout
    text = (project / "agents.yaml").read_text()
    assert text.startswith("# The team.")
    assert text.count("delay:") == 1
    assert "fallback_value: {seen: 0}" in text
    assert cli(project, "contracts", "sync", "--check").returncode == 0


def test_a_new_project_is_in_sync(tmp_path):
    assert cli(tmp_path, "init").returncode == 0
    assert cli(tmp_path, "contracts", "sync", "--check").returncode == 0


@pytest.mark.parametrize("installed", [True, False])
def test_init_says_to_install_pytest_only_if_it_is_missing(tmp_path, monkeypatch, capsys, installed):
    if not installed:
        monkeypatch.setitem(sys.modules, "pytest", None)
    init(tmp_path)
    assert ("pip install pytest" in capsys.readouterr().out) != installed


def test_check_does_not_offer_sync_for_a_skill_that_the_code_lacks(tmp_path):
    init(tmp_path)
    edit(tmp_path / "pricing.py", "def quote(", "def total(")
    refused(cli(tmp_path, "check"), 1, "no skill quote 1.0; change the code, or remove its contract")


def test_check_counts_one_workflow_in_the_singular(tmp_path):
    assert cli(tmp_path, "check").stdout.endswith(" rules, 1 workflow\n")


@pytest.mark.parametrize("sender", ["gateway", pytest.param("engine", marks=pytest.mark.long)])
def test_rules_test_explains_a_frame(project, sender):
    done = cli(
        project, "rules", "test", "counter-agent", "bump", "--payload", '{"n": 6000000}', "--sender", sender
    )
    assert "fires   large-counts-get-a-witness" in done.stdout
    assert 'delivered: witness-agent.witness {"seen":6000000}' in done.stdout
