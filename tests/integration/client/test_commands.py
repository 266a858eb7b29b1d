import json
import os
import pty
import re
import select
import signal
import subprocess
import sys
from contextlib import ExitStack, contextmanager

import pytest

from hyperframes.sdk.stack import Stack
from tests.integration.gateway.office import ESCAPES, free_port
from tests.projects import cli, eventually, example_project

COMMAND = [sys.executable, "-P", "-m", "hyperframes.cli.main"]


def answer(project, *arguments, status=0, **settings):
    environment = os.environ | {f"HYPERFRAMES_{name}": value for name, value in settings.items()}
    done = cli(project, *arguments, "--json", env=environment)
    assert done.returncode == status, done.stderr
    return json.loads(done.stdout)


@contextmanager
def running(project, *arguments, **streams):
    streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | streams
    with subprocess.Popen([*COMMAND, *arguments], cwd=project, text=True, **streams) as process:
        try:
            yield process
        finally:
            process.kill()


def said(process, pattern):
    return next(found for line in process.stderr if (found := re.search(pattern, line)))


def test_a_run_says_how_to_answer_it_and_other_commands_do_so(stack):
    here = stack.project
    with running(here, "run", "review", "--input", '{"n": 0}', "--json") as run:
        run_id = said(run, r"ctx-\w+")[0]
        task = said(run, r"hyperframes decide (\S+) CONFIRM\|")[1]
        why = cli(here, "runs", run_id).stdout
        assert re.search(
            rf"approve waits on any analyst.*person.*Since.*hyperframes decide {task}", why, re.S
        )
        assert [open_task["confirmId"] for open_task in answer(here, "tasks", run_id)["tasks"]] == [task]
        answer(here, "decide", task, "confirm")
        assert answer(here, "decide", task, "CONFIRM", status=2)["error"]["code"] == "already_decided"
        said(run, f"hyperframes signal {run_id}")
        answer(here, "signal", run_id, "ci.finished", "--body", '{"build": 7}')
        assert json.load(run.stdout)["output"] == {"n": 2, "build": 7}
        assert run.wait() == 0
    listed = answer(here, "runs", "--status", "completed", "--workflow", "review", "--limit", "1")
    assert [view["run_id"] for view in listed["runs"]] == [run_id]


def test_in_a_terminal_a_task_is_a_prompt_and_its_text_is_harmless(stack):
    ours, theirs = pty.openpty()
    screen = bytearray()

    def shows(text):
        while select.select([ours], [], [], 0)[0]:
            screen.extend(os.read(ours, 65536))
        return text in screen

    given = json.dumps({"title": ESCAPES})
    os.write(ours, b"2\n\n")  # Typed ahead, so it must not reject the task.
    with running(stack.project, "run", "approve", "--input", given, stdin=theirs, stderr=theirs) as run:
        eventually(lambda: shows(b"[2] REJECT"))
        os.write(ours, b"perhaps\n1\n")
        eventually(lambda: shows(b"CONFIRM by local"))
        assert json.load(run.stdout) == {"verdict": "CONFIRM"}
    os.close(ours)
    os.close(theirs)
    assert b"[bold]x[/bold]" in screen
    assert not [text for text in ("\x1b]0;", "\x1b[2J", "\x9b", "\u202e") if text.encode() in screen]


def test_a_skills_refusal_exits_2_harmlessly_and_the_run_can_be_retried(stack, tmp_path):
    given = json.dumps({"text": ESCAPES, "unless": str(tmp_path / "mended")})
    failed = cli(stack.project, "run", "refuse", "--input", given)
    assert (failed.returncode, "owned" in failed.stderr) == (2, True)
    (tmp_path / "mended").touch()
    retried = cli(stack.project, "retry", re.search(r"ctx-\w+", failed.stderr)[0], "--follow")
    assert (retried.returncode, json.loads(retried.stdout)) == (0, {"text": ESCAPES})
    assert not set("\x1b\x07\x9b\u202e") & set(failed.stderr + retried.stderr + retried.stdout)


def test_files_are_saved_inside_the_folder_and_never_over_an_input(stack, tmp_path):
    out = tmp_path / "out"
    out.mkdir()
    (out / "in.txt").write_text("ledger")
    names = ["../../escape.txt", "/etc/a.txt", "A.txt", "..", ".bashrc", "in.txt"]
    token = answer(stack.project, "token", "ana", "--role", "analyst")["token"]
    given = "--input", json.dumps({"names": names}), "--file", f"source={out / 'in.txt'}", "--out", out
    run = answer(tmp_path, "run", "copy", *given, URL=stack.status().url, TOKEN=token)
    assert run["user"] == "ana"
    saved = {str(path.relative_to(tmp_path)) for path in tmp_path.rglob("*") if path.is_file()}
    expected = ("in.txt", "in-2.txt", "escape.txt", "a.txt", "A-2.txt", "file", "bashrc")
    assert saved == {f"out/{name}" for name in expected}
    answer(stack.project, "runs", run["run_id"], "--out", out)
    assert (out / "rows.csv").read_text() == "rows"


def test_emit_prints_replies_and_resends_a_recorded_input(stack):
    sent = answer(stack.project, "emit", "counter-agent", "bump", "--payload", '{"n": 41}')
    again = answer(stack.project, "emit", "--from", sent["frame_id"])
    assert again["frame_id"] != sent["frame_id"]
    assert [reply["payload"]["n"] for reply in sent["replies"] + again["replies"]] == [42, 42]
    refused = answer(stack.project, "emit", "--from", sent["frame_id"], "--version", "9.9", status=2)
    assert refused["error"]["code"] == "unknown_version"
    [reply] = answer(stack.project, "emit", "clerk", "refuse", "--payload", '{"text": "no"}', status=2)[
        "replies"
    ]
    assert reply["payload"]["code"] == "bad_input"


def test_a_limited_token_works_until_it_is_revoked(stack):
    token = cli(stack.project, "token", "svc", "--skill", "counter-agent.bump").stdout.strip()
    emit = "emit", "counter-agent", "bump", "--payload", '{"n": 1}'
    assert answer(stack.project, *emit, TOKEN=token)["replies"][0]["user"]["id"] == "svc"
    answer(stack.project, "token", "--revoke", token)
    assert answer(stack.project, *emit, TOKEN=token, status=2)["error"]["code"] == "revoked_token"


def test_a_detached_run_is_cancelled_and_following_it_then_fails(stack):
    run_id = answer(stack.project, "run", "listen", "--detach")["run_id"]
    assert answer(stack.project, "cancel", run_id)["status"] == "TERMINATED"
    assert answer(stack.project, "runs", run_id, "--follow", status=1)["status"] == "TERMINATED"


def test_run_loads_none_of_the_heavy_libraries(stack):
    environment = os.environ | {"PYTHONPROFILEIMPORTTIME": "1"}
    done = cli(stack.project, "run", "chain5", "--input", '{"n": 0}', env=environment)
    loaded = set(re.findall(r"\| +([\w.]+)$", done.stderr, re.M))
    assert done.returncode == 0 and "hyperframes.cli.connection" in loaded
    assert not loaded & {
        "nats",
        "starlette",
        "httpx",
        "aiohttp",
        "rich",
        "jwt",
        "hyperframes.protocol.project",
    }


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["run", "chain5", "--input", "{n: 1}"], "not valid JSON"),
        (["run", "chain5", "--file", "ledger=absent.csv"], "cannot read absent.csv"),
        (["run", "chian5"], "chain5"),
        (["decide", "nonsense", "CONFIRM"], "not the id"),
    ],
)
def test_bad_input_is_one_message_and_starts_no_stack(tmp_path, arguments, cause):
    done = cli(example_project(tmp_path), *arguments)
    assert (done.returncode, len(done.stderr.splitlines())) == (2, 1) and cause in done.stderr
    assert not (tmp_path / ".hyperframes").exists()


def test_a_gateway_that_is_down_is_named(tmp_path):
    failure = answer(tmp_path, "runs", status=1, URL=f"http://127.0.0.1:{free_port()}", TOKEN="any")
    assert failure["error"]["code"] == "gateway_down"


def test_ctrl_c_leaves_no_process_behind_and_loses_no_run(tmp_path):
    project = example_project(tmp_path)
    stack = Stack(project)
    with running(project, "run", "review", "--input", '{"n": 0}') as run:
        run_id = said(run, r"ctx-\w+")[0]
        said(run, "hyperframes decide")
        pids = [stack.status().pid, *(service.pid for service in stack.status().services)]
        run.send_signal(signal.SIGINT)
        assert (run.wait(60), "Traceback" in run.stderr.read()) == (130, False)
    for pid in pids:
        with pytest.raises(ProcessLookupError):
            os.kill(pid, 0)
    try:
        detached = cli(project, "run", "chain5", "--input", '{"n": 0}', "--detach")
        assert "left it running" in detached.stderr
        assert answer(project, "runs", run_id)["status"] == "WAITING"
    finally:
        assert stack.stop()


@pytest.mark.parametrize(
    "victim",
    ["gateway", *(pytest.param(n, marks=pytest.mark.long) for n in ("nats", "redis", "engine", "auditor"))],
)
def test_run_finishes_although_a_process_is_killed_under_it(stack, victim):
    with running(stack.project, "run", "slow3", "--input", '{"n": 0}', "--json") as run:
        said(run, "Started")
        stack.kill(victim)
        assert (json.load(run.stdout)["output"]["n"], run.wait()) == (3, 0)
    stack.wait_ready()


@pytest.mark.long
def test_commands_that_start_together_on_no_stack_all_finish(tmp_path):
    project = example_project(tmp_path)
    with ExitStack() as commands:
        arguments = [("run", name, "--input", '{"n": 0}', "--json") for name in ("chain5", "slow3", "slow3")]
        runs = [commands.enter_context(running(project, *each)) for each in arguments]
        assert [json.load(run.stdout).get("output", {}).get("n") for run in runs] == [5, 3, 3]
        assert [run.wait() for run in runs] == [0, 0, 0]
    assert not Stack(project).settings.stack_is_locked()
