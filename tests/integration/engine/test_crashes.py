"""Runs while processes die, freeze and lose what they had acknowledged."""

import shutil
import signal
import time
from collections import Counter
from itertools import pairwise

import pytest

from hyperframes.protocol import ids
from hyperframes.provisioner.streams import DEFAULT_PARTITIONS
from hyperframes.sdk.stack import Stack
from tests.integration.engine.office import Person, project, redis_of, roster, work, write_workflows
from tests.projects import eventually
from tests.unit.engine.rig import each, event, flow, human

WORKFLOWS = [
    flow(
        work("first"),
        work("draft", {"n": "${first.n}", "note": "${feedback}"}),
        human("h"),
        id="redo",
        output="${draft}",
    ),
    flow({"id": "t", "type": "TIMER", "duration": "1s"}, work("after"), id="timed"),
    flow({"id": "t", "type": "TIMER", "duration": "4s"}, work("after", {"seconds": 1}), id="later"),
    flow(
        work("a"),
        each("all", [10, 20, 30], work("one", {"n": "${item}", "seconds": 0.3})),
        work("b", {"n": "${all[2].n}", "seconds": 0.3}),
        id="spread",
    ),
    flow(
        work("a"),
        human("h"),
        work("b", "${a}"),
        event("e", "go"),
        work("c", "${b}"),
        human("last"),
        id="long",
        output=["${c.n}", "${e}", "${h.comment}"],
    ),
]


@pytest.fixture(scope="module")
def stack(tmp_path_factory):
    with Stack(project(tmp_path_factory.mktemp("crashes"), WORKFLOWS)) as stack:
        yield stack


@pytest.fixture(scope="module")
def ana(stack):
    return Person(stack, "ana", "analyst")


def test_sent_back_twice_and_killed_in_the_third_wait(stack, ana):
    run = ana.start("redo")
    for comment in ("shorter", "longer"):
        assert ana.decide(ana.tasks(run)[0], "BACKWARD", comment=comment) == 200
    [task] = ana.tasks(run)
    stack.kill("engine")
    stack.wait_ready()
    assert (ana.decide(task), ana.output(run)["note"]) == (200, "longer")
    assert [(call["n"], call["note"]) for call in ana.calls(run)] == [
        (0, ""),
        (1, ""),
        (1, "shorter"),
        (1, "longer"),
    ]


def test_timers_and_schedules_that_fell_due_while_all_was_down_fire_once(stack, ana):
    every_second = {"cron": "* * * * * *", "user": "sam", "input": {"note": "${scheduled_time}"}}
    write_workflows(stack.project, [flow(work("w"), id="ticking", schedules=[every_second])])
    sam = Person(stack, "sam")
    with stack.replica("engine"):
        eventually(lambda: roster(stack) == 2 and len(sam.get("/v1/runs", status="COMPLETED")["runs"]) >= 2)
        run = ana.start("timed")
        eventually(lambda: ana.run(run)["status"] == "WAITING")
    with stack.held_down("engine"), stack.replacing("redis"):
        stack.kill("redis")
        time.sleep(3)
    assert (ana.output(run)["n"], len(ana.calls(run))) == (1, 1)
    before = len(sam.get("/v1/runs")["runs"])
    eventually(lambda: len(sam.get("/v1/runs")["runs"]) >= before + 2)
    write_workflows(stack.project, [flow(work("w"), id="ticking")])
    slots = sorted(sam.output(found["run_id"])["note"] for found in sam.get("/v1/runs")["runs"])
    seconds = [int(slot[14:16]) * 60 + int(slot[17:19]) for slot in slots]
    gaps = [(later - earlier) % 3600 for earlier, later in pairwise(seconds)]
    assert min(gaps) >= 1 and max(gaps) >= 3, "a slot fired twice, or every missed one was made up"


@pytest.mark.parametrize(
    "victim",
    [
        "engine",
        *(
            pytest.param(name, marks=pytest.mark.long)
            for name in ("redis", "nats", "router", "auditor", "clerk")
        ),
    ],
)
def test_runs_finish_rightly_when_a_process_is_killed(stack, ana, victim):
    runs = [ana.start("spread") for _ in range(12)]
    stack.kill(victim)
    stack.wait_ready()
    assert [ana.output(run)["n"] for run in runs] == [32] * 12
    for run in runs:
        calls = Counter(call["key"] for call in ana.calls(run) if call["what"] == "work")
        assert len(calls) == 5 and (victim == "clerk" or set(calls.values()) == {1})


@pytest.mark.long
def test_a_replica_that_freezes_and_thaws_does_no_harm(stack, ana):
    with stack.replica("engine") as other:
        eventually(lambda: roster(stack) == 2)
        runs = [ana.start("spread") for _ in range(12)]
        other.send_signal(signal.SIGSTOP)
        try:
            eventually(lambda: all(len(ana.calls(run)) >= 5 for run in runs))
        finally:
            other.send_signal(signal.SIGCONT)
        assert [ana.output(run)["n"] for run in runs] == [32] * 12
    assert [(len(ana.calls(run)), ana.count(run, "run_completed")) for run in runs] == [(5, 1)] * 12


def test_commits_that_redis_lost_are_replayed_from_the_ledger(stack, ana, tmp_path):
    data = stack.settings.state / "data" / "redis"
    older = ana.start("long")
    [first] = ana.tasks(older)
    shutil.copytree(data, tmp_path / "replica")
    newer, ended = ana.start("long"), ana.start("spread")
    for run, task in ((older, first), (newer, ana.tasks(newer)[0])):
        assert ana.decide(task, comment="fine") == 200
        ana.signal(run, "go", "went")
    last = [ana.tasks(run)[0] for run in (older, newer)]
    assert ana.output(ended)["n"] == 32
    with stack.held_down("redis"):
        shutil.rmtree(data)
        shutil.copytree(tmp_path / "replica", data)
    for run, task in zip((older, newer), last, strict=True):
        eventually(lambda: ana.http.get(f"/v1/tasks/{task['confirmId']}").status_code == 200)  # noqa: B023 - called at once
        assert (ana.decide(task), ana.output(run), len(ana.calls(run))) == (200, [3, "went", "fine"], 3)
    assert (ana.output(ended)["n"], len(ana.calls(ended))) == (32, 5)


def test_a_task_that_a_lost_commit_sent_on_a_timer_is_not_waited_for_in_vain(stack, ana, tmp_path):
    data = stack.settings.state / "data" / "redis"
    run = ana.start("later")
    time.sleep(2.5)  # Past the low-water mark, so that the replay holds no frame of this run.
    shutil.copytree(data, tmp_path / "replica")
    eventually(lambda: ana.calls(run))
    with stack.held_down("engine"):
        with stack.replacing("redis"):
            stack.kill("redis")
            shutil.rmtree(data)
            shutil.copytree(tmp_path / "replica", data)
        eventually(lambda: any(each.name == "redis" and each.ready for each in stack.status().services))
        with redis_of(stack) as redis:  # As if other timers came first, so that the reply beats this one.
            due = f"hf:engine:{{{ids.partition(run, DEFAULT_PARTITIONS)}}}:due"
            assert redis.zadd(due, {run: int(time.time() + 5) * 1000}, xx=True, ch=True) == 1
    assert (ana.output(run)["n"], len(ana.calls(run))) == (1, 1)
