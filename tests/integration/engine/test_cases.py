"""What goes wrong in workflow engines, on a real stack with two engine replicas."""

import asyncio
import socket
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import httpx
import pytest
from redis.asyncio import Redis

from hyperframes.engine.core.inputs import Begin, World
from hyperframes.engine.core.state import Value
from hyperframes.engine.desk import Desk, Job, Seed
from hyperframes.engine.store import Store
from hyperframes.protocol.errors import ConflictError
from hyperframes.protocol.runs import Decide
from hyperframes.sdk.logs import Log
from hyperframes.sdk.settings import Settings
from hyperframes.sdk.stack import Stack
from tests.integration.distribution.loopback import Reply, Server
from tests.integration.engine.office import Person, project, redis_of, roster, work, write_workflows
from tests.projects import eventually, write_project
from tests.unit.engine.rig import ADMIN, RUN, Rig, child, each, event, flow, human, parallel, team

ANALYSTS = {"role": "analyst"}
WORKFLOWS = [
    flow(each("all", "${input.items}", human("h", show="${item}", assignee=ANALYSTS)), id="verdicts"),
    flow(human("h", assignee=ANALYSTS, timeout="700ms", onTimeout="CONFIRM"), work("after"), id="racing"),
    flow(
        parallel("p", l=[human("a", assignee=ANALYSTS)], r=[human("b", assignee=ANALYSTS)]),
        work("join"),
        id="pair",
    ),
    flow(
        work("slow", {"seconds": 0.4}),
        event("one", "tick"),
        event("two", "tick"),
        id="early",
        output=["${one}", "${two}"],
    ),
    flow(event("e", "tick", timeout="200ms"), id="impatient"),
    flow(human("h", assignee="a"), id="handed"),
    flow(child("c", "asks"), id="parent"),
    flow(human("h", assignee=ANALYSTS), work("w"), id="asks"),
    flow(human("h"), child("c", "edited-child"), id="edited"),
    flow({"id": "v", "type": "SET", "value": "old"}, id="edited-child"),
    flow(child("c", "pong"), id="ping"),
    flow(child("c", "ping"), id="pong"),
    flow(work("big"), work("next", {"n": "${big.n}", "note": "${big.note}"}), id="bulky", output=["${next}"]),
    flow(work("first"), work("second", {"n": "${first.n}", "needs": "${input.note}"}), id="needy"),
    flow(parallel("p", l=[work("w", {"seconds": 60})], r=[child("c", "asks")]), id="busy"),
    flow(work("w", skill="fragile"), id="crashing"),
    flow(work("w", skill="clerk.quote"), id="quoting"),
    flow(work("w", "${input}", skill="bump"), id="witnessed", output="${routed.w}"),
    flow(human("h", show="${input.file}", assignee=ANALYSTS), id="showing"),
]


@pytest.fixture(scope="module")
def hook():
    with Server(lambda request: Reply({})) as server:
        yield server


@pytest.fixture(scope="module")
def stack(tmp_path_factory, hook):
    channels = (
        "channels: {hook: {type: webhook, role: analyst, url: {env: HOOK}, secret: {env: HOOK_SECRET}}}"
    )
    folder = project(tmp_path_factory.mktemp("cases"), WORKFLOWS, {"channels.yaml": channels})
    with (
        Stack(folder, {"HOOK": hook.url, "HOOK_SECRET": "whsec_" + "a" * 32}) as stack,
        stack.replica("engine"),
    ):
        eventually(lambda: roster(stack) == 2)
        yield stack


@pytest.fixture(scope="module")
def ana(stack):
    return Person(stack, "ana", "analyst")


@pytest.fixture(scope="module")
def admin(stack):
    return Person(stack, "root", "admin")


def test_three_approvals_answered_in_reverse_land_on_their_own_items(ana):
    run = ana.start("verdicts", {"items": ["x", "y", "z"]})
    for task in reversed(ana.tasks(run, 3)):
        assert ana.decide(task, "REJECT" if task["show"] == "y" else "CONFIRM", comment=task["show"]) == 200
    assert [(v["comment"], v["approved"]) for v in ana.output(run)] == [
        ("x", True),
        ("y", False),
        ("z", True),
    ]


@pytest.mark.parametrize("lead", [0.25, 0.03])
def test_of_twenty_answers_and_the_timeout_exactly_one_wins(ana, lead):
    run = ana.start("racing")
    [asked] = [e for e in ana.events(run, at_most=4) if e["type"] == "human_confirm"]
    with ThreadPoolExecutor(20) as pool:
        time.sleep(max(asked["at"] / 1000 + 0.7 - lead - time.time(), 0))
        statuses = list(pool.map(lambda _: ana.decide(asked), range(20)))
    [decided] = [e for e in ana.events(run) if e["type"] == "human_decided"]
    assert sorted(statuses) == ([409] * 20 if decided["automatic"] else [200] + [409] * 19)
    assert len(ana.calls(run)) == 1


def test_two_parallel_tasks_answered_at_once_join_once(ana):
    runs = [ana.start("pair") for _ in range(4)]
    with ThreadPoolExecutor(8) as pool:
        assert set(pool.map(ana.decide, [task for run in runs for task in ana.tasks(run, 2)])) == {200}
    assert [(ana.count(run, "activity_started", "join"), len(ana.calls(run))) for run in runs] == [(1, 1)] * 4


def test_get_and_head_decide_nothing(ana):
    run = ana.start("asks")
    [task] = ana.tasks(run)
    for path in (
        f"tasks/{task['confirmId']}",
        f"runs/{run}/cancel",
        f"runs/{run}/retry",
        f"runs/{run}/signals/x",
    ):
        for method in ("GET", "HEAD"):
            ana.http.request(method, f"/v1/{path}", params={"operation": "CONFIRM"})
    assert (ana.tasks(run), ana.run(run)["status"]) == ([task], "WAITING")


def test_early_events_are_consumed_in_order_once_each(ana):
    run = ana.start("early")
    for number in (1, 2, 3):
        with suppress(httpx.HTTPStatusError):  # The third may find the run ended.
            ana.signal(run, "tick", {"number": number})
    assert ana.output(run) == [{"number": 1}, {"number": 2}]


def test_a_timed_out_wait_leaves_the_event_for_the_next_visit_and_an_old_task_is_refused(ana, admin):
    run = ana.start("impatient")
    [first] = admin.tasks(run)
    assert (first["reasonCode"], admin.decide(first, "RESUME")) == ("event_timeout", 200)
    [second] = admin.tasks(run)
    ana.signal(run, "tick", {"late": True})
    assert (admin.decide(first, "TERMINATE"), admin.decide(second, "RESUME")) == (409, 200)
    assert ana.output(run) == {"late": True}


def test_sending_back_into_a_finished_parallel_block(ana):
    run = ana.start("review", {"n": 200})
    assert ana.decide(ana.tasks(run)[0], "BACKWARD", target="first") == 200
    assert ana.decide(ana.tasks(run)[0]) == 200
    assert ana.output(run) == {"n": 202, "build": None}
    assert [ana.count(run, "activity_started", name) for name in ("first", "second", "draft")] == [2, 1, 2]


def test_a_task_that_is_delegated_twice_stays_one_task(stack, ana, admin):
    a, b, c = (Person(stack, name) for name in "abc")
    run = ana.start("handed")
    [task] = a.tasks(run)
    for giver, taker, name in ((a, b, "b"), (b, c, "c")):
        assert giver.decide(task, "DELEGATE", target=name) == 200
        assert [found["confirmId"] for found in admin.tasks(run)] == [task["confirmId"]]
        assert [len(person.get("/v1/tasks")["tasks"]) for person in (giver, taker)] == [0, 1]
    assert [person.decide(task) for person in (a, b, ana, c, c)] == [403, 403, 403, 200, 409]
    assert ana.output(run)["user"] == "c"


def test_a_child_that_waited_returns_its_result_or_its_failure(ana):
    good, bad = ana.start("parent"), ana.start("parent")
    [task] = ana.tasks(good)
    assert (ana.run(good)["status"], ana.run(task["runId"])["parent_run_id"]) == ("WAITING", good)
    assert (ana.decide(task), ana.decide(ana.tasks(bad)[0], "REJECT")) == (200, 200)
    assert ana.output(good)["n"] == ana.output(task["runId"])["n"] == 1
    assert ana.events(task["runId"])[-1]["run_id"] == task["runId"]
    assert ana.run(bad, wait=20)["error"]["code"] == "rejected"


def test_an_edit_touches_neither_a_run_in_flight_nor_its_later_children(stack, ana):
    run = ana.start("edited")
    [task] = ana.tasks(run)
    write_workflows(stack.project, [flow({"id": "v", "type": "SET", "value": "new"}, id="edited-child")])
    eventually(lambda: ana.output(ana.start("edited-child")) == "new")
    assert (ana.decide(task), ana.output(run)) == (200, "old")


def test_mutually_recursive_workflows_are_stopped(ana, admin):
    run = ana.start("ping")
    [task] = admin.tasks(run)
    assert (task["reasonCode"], admin.decide(task, "TERMINATE")) == ("max_depth_exceeded", 200)
    assert ana.run(run, wait=20)["status"] == "TERMINATED"


def test_a_reader_that_reconnects_after_every_event_to_another_gateway_sees_the_log(stack, ana):
    with socket.socket() as http, socket.socket() as grpc:
        ports = [probe.bind(("127.0.0.1", 0)) or probe.getsockname()[1] for probe in (http, grpc)]
    addresses = {"HYPERFRAMES_PORT": str(ports[0]), "HYPERFRAMES_GRPC_PORT": str(ports[1])}
    with stack.replica("gateway", addresses):
        elsewhere = Person(stack, "ana", "analyst", url=f"http://127.0.0.1:{ports[0]}")

        def is_up():
            with suppress(httpx.HTTPError):
                return elsewhere.get("/v1/me")

        eventually(is_up)
        run, seen = ana.start("slow3"), []
        while not seen or seen[-1]["type"] != "run_completed":
            seen += (ana, elsewhere)[len(seen) % 2].events(run, after=len(seen), at_most=1)
        assert seen == ana.events(run) and [e["id"] for e in seen] == list(range(1, len(seen) + 1))
        assert elsewhere.events(run, after=len(seen)) == []


def test_a_result_too_big_for_a_frame_travels_as_an_artifact(ana):
    run = ana.start("bulky", {"size": 700_000})
    held = ana.output(run)["$artifact"]
    [result] = ana.get(f"/v1/artifacts/{held['artifact_id']}", run_id=run)
    assert (result["n"], len(result["note"])) == (2, 700_000)


def test_a_result_past_the_limit_is_a_named_error(ana):
    run = ana.run(ana.start("bulky", {"size": 65 * 1024**2}), wait=50)
    assert (run["status"], run["error"]["code"]) == ("FAILED", "oversized_result")


def test_retry_brings_a_run_back_from_the_archive_without_redoing_earlier_steps(stack, ana):
    run = ana.start("needy", {"note": "permit"})
    assert ana.run(run, wait=20)["error"]["message"] == "permit is missing"
    with redis_of(stack) as redis:
        eventually(lambda: not any(redis.exists(f"hf:engine:{{{p}}}:s:{run}") for p in range(64)))
    write_project(stack.project, {"permit": ""})
    assert Person(stack, "eve", "analyst").http.post(f"/v1/runs/{run}/retry").status_code == 404
    assert Person(stack, "otto", "operator").http.post(f"/v1/runs/{run}/retry").status_code == 200
    assert (ana.output(run)["n"], [call["n"] for call in ana.calls(run)]) == (2, [0, 1, 1])
    assert [found["status"] for found in ana.get("/v1/runs", workflow="needy")["runs"]] == ["COMPLETED"]
    assert ana.http.post(f"/v1/runs/{run}/retry").status_code == 409
    assert [e["type"] for e in ana.events(run) if e["type"].startswith("run_")][1:] == [
        "run_failed",
        "run_retried",
        "run_completed",
    ]


def test_cancel_stops_the_running_skill_and_withdraws_the_childs_task(ana):
    run = ana.start("busy")
    [task] = ana.tasks(run)
    eventually(lambda: ana.calls(run))
    waits = {wait["on"]: wait for wait in ana.run(run)["waiting"]}
    assert waits["any analyst"]["clears"] == f"hyperframes decide {task['confirmId']} CONFIRM"
    assert waits["clerk.work"]["cause"] in ("queued", "working")
    assert ana.http.post(f"/v1/runs/{run}/cancel").json()["status"] == "TERMINATED"
    eventually(lambda: ana.calls(run)[-1]["what"] == "cancelled")
    assert (ana.decide(task), ana.tasks(run, 0)) == (409, [])


def test_a_crashing_skill_moves_to_the_standby(ana):
    run = ana.start("crashing")
    assert ana.output(run)["note"] == "deputy"
    assert (ana.count(run, "skill_failure"), ana.count(run, "fallback_triggered")) == (1, 1)


def test_a_cached_result_stands_in_only_for_the_same_user_and_input(stack, ana, admin):
    fresh = ana.output(ana.start("quoting", {"n": 5}))
    with stack.held_down("clerk"):
        others = [(ana, ana.start("quoting", {"n": 6})), (admin, admin.start("quoting", {"n": 5}))]
        run = ana.start("quoting", {"n": 5})
        assert (ana.output(run), ana.calls(run)) == (fresh, [])
        [fallback] = [e for e in ana.events(run) if e["type"] == "fallback_triggered"]
        [stand_in] = [
            f for f in admin.get(f"/v1/traces/{run}")["frames"] if f["frame_id"] == fallback["frame_id"]
        ]
        assert stand_in["references"] and stand_in["metadata"]["cached_at"] == fallback["cached_at"]
        for person, other in others:
            eventually(lambda: person.run(other)["waiting"][0]["cause"] == "no_replica")  # noqa: B023 - called at once
    assert [person.output(other)["n"] for person, other in others] == [7, 6]


def test_a_workflow_reads_what_a_rule_fanned_out(ana):
    assert ana.output(ana.start("witnessed", {"n": 6_000_000})) == {"witness-agent": {"seen": 6_000_000}}


def test_notify_delivers_a_runs_result_and_a_frames(ana, hook):
    run = ana.start("chain5", notify="hook")
    frame = {"receiver": "counter-agent", "skill": "bump", "payload": {"n": 41}, "notify": "hook"}
    ana.http.post("/v1/frames", json=frame).raise_for_status()
    eventually(lambda: len(hook.requests) == 2)
    told = {
        request.json["data"]["data"]["output"]["n"]: request.json["data"]["data"] for request in hook.requests
    }
    assert told.keys() == {5, 42} and told[5]["run_id"] == run


def test_each_user_sees_only_what_is_theirs_or_their_roles(stack, ana):
    olga, eve, otto = Person(stack, "olga"), Person(stack, "eve"), Person(stack, "otto", "operator")
    shown, hidden = (
        olga.http.post("/v1/artifacts", params={"name": name}, content=b"secret").json()
        for name in ("a.txt", "b.txt")
    )
    run = olga.start("showing", {"file": shown, "other": hidden})
    [task] = ana.tasks(run)

    def reads(person, file):
        return (
            person.http.get(f"/v1/artifacts/{file['artifact_id']}", params={"run_id": run}).status_code == 200
        )

    assert [reads(ana, shown), reads(ana, hidden), reads(eve, shown), reads(otto, shown)] == [
        True,
        False,
        False,
        False,
    ]
    assert [person.http.get(f"/v1/runs/{run}").status_code for person in (olga, otto, eve)] == [200, 200, 404]
    assert (eve.get("/v1/runs")["runs"], eve.tasks(run, 0), eve.decide(task)) == ([], [], 403)
    assert ana.decide(task, comment="secret") == 200
    assert otto.run(run, wait=20)["output"] is None and "secret" not in str(otto.events(run))


def test_runs_are_listed_a_page_at_a_time(stack):
    pia = Person(stack, "pia")
    ended, waiting = [pia.start("chain5") for _ in range(3)], [pia.start("handed") for _ in range(4)]
    assert [pia.output(run)["n"] for run in ended] == [5] * 3

    def listed(**filters):
        found, page = [], {"cursor": ""}
        while page["cursor"] is not None:
            page = pia.get(
                "/v1/runs", limit=2, **filters, **({"cursor": page["cursor"]} if page["cursor"] else {})
            )
            found += [run["run_id"] for run in page["runs"]]
        return found

    eventually(lambda: listed(status="WAITING") == waiting[::-1])
    eventually(lambda: sorted(listed()) == sorted(ended + waiting))
    assert sorted(listed(status="COMPLETED", workflow="chain5")) == sorted(ended)


def test_a_frame_with_notify_reports_its_failure(ana, hook):
    frame = {"receiver": "clerk", "skill": "work", "payload": {"needs": "nothing"}, "notify": "hook"}
    ana.http.post("/v1/frames", json=frame)
    [told] = eventually(
        lambda: [r.json["data"] for r in hook.requests if "failed" in r.json["data"]["title"]]
    )
    assert (told["data"]["error"]["code"], told["data"]["error"]["message"]) == (
        "bad_input",
        "nothing is missing",
    )


def test_numbers_beyond_64_bits_pass_through(ana):
    assert ana.output(ana.start("bulky", {"n": 10**30, "note": "vast"}))[0]["n"] == 10**30 + 2


async def test_two_engines_that_both_hold_a_run_never_both_win(stack):
    """Replicas mostly keep to their own partitions. Here they overlap all the time, in a database of their own."""
    rig = Rig(flow(each("all", list(range(30)), human("h")), {"id": "join", "type": "SET", "value": 1}))
    settings, announced = Settings.of("engine", stack.project), []

    class Listener:
        def act(self, entry, tree, effects, events):
            announced.extend(effects.events)

        def flush(self):
            pass

        async def has_room(self):
            pass

    async def answer(desk, task):
        order = rig.order(Decide(task.confirm_id, "CONFIRM", task.shown_hash), ADMIN)
        with suppress(ConflictError):
            return await desk.settle(RUN, Job(order), lambda _: task.confirm_id)

    login = {"username": "engine", "password": settings.secret("redis.password"), "db": 1}
    async with Redis.from_url(settings.redis_url.removesuffix("/0"), **login) as redis:
        desks = [Desk(Store(redis, 1, name), lambda: World(rig.now, team()), Log("test")) for name in "ab"]
        running = [asyncio.create_task(desk.run(Listener())) for desk in desks]
        for desk in desks:
            await desk.store.prepare()
            begin = Job(Begin(Value(b"{}")), seed=Seed(rig.definition, rig.tree.origin))
            await desk.settle(RUN, begin, lambda _: None)
        won = [await asyncio.gather(*(answer(desk, task) for desk in desks * 2)) for task in rig.tasks]
        for task in running:
            task.cancel()
    assert [list(filter(None, answers)) for answers in won] == [[task.confirm_id] for task in rig.tasks]
    assert sorted(event.id for event in announced) == list(range(1, len(announced) + 1))
    assert [event.type for event in announced if event.activity_id == "join"] == [
        "activity_started",
        "activity_completed",
    ]
