from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from itertools import cycle, takewhile
from secrets import token_hex

from tests.integration.gateway.office import events_in, open_task, refusal, second_gateway, start


def log_of(client, run_id, after=None):
    headers = {} if after is None else {"Last-Event-ID": str(after)}
    with client.stream("GET", f"/v1/runs/{run_id}/events", headers=headers) as response:
        return [(number, event) for number, event in events_in(response) if number is not None]


def drive_review(client, run_id, event):
    if event["type"] == "human_confirm":
        assert client.post(f"/v1/tasks/{event['confirmId']}", json={"operation": "CONFIRM"}).is_success
    if event["type"] == "event_waiting":
        assert client.post(f"/v1/runs/{run_id}/signals/ci.finished", json={"build": 7}).is_success


def test_a_client_that_reconnects_after_every_event_to_alternate_replicas_sees_exactly_the_log(
    person, replica
):
    clients = [person("ana", "analyst"), person("ana", "analyst", url=replica)]
    run_id, seen = start(clients[0], "review", {"n": 0})["run_id"], []
    for client in cycle(clients):
        headers = {"Last-Event-ID": str(seen[-1][0])} if seen else {}
        with client.stream("GET", f"/v1/runs/{run_id}/events", headers=headers) as response:
            following = next((pair for pair in events_in(response) if pair[0] is not None), None)
        if following is None:
            break
        seen.append(following)
        drive_review(client, run_id, following[1])
    assert [number for number, _ in seen] == list(range(1, len(seen) + 1))
    kinds = [event["type"] for _, event in seen]
    assert {"flow_plan", "activity_started", "human_confirm", "event_waiting"} <= set(kinds)
    assert kinds[-1] == "run_completed"
    for client in clients:
        assert log_of(client, run_id) == seen
        assert log_of(client, run_id, after=3) == seen[3:]
        assert log_of(client, run_id, after=len(seen)) == []


def test_a_stream_that_stays_open_sees_what_the_log_holds(ana):
    run_id, live = start(ana, "review", {"n": 0})["run_id"], []
    with ana.stream("GET", f"/v1/runs/{run_id}/events") as response:
        for number, event in events_in(response):
            live.append((number, event))
            drive_review(ana, run_id, event)
    assert live == log_of(ana, run_id)


def test_a_large_payload_arrives_whole(ana):
    title = "长\n\r" * 30_000
    run_id = start(ana, "approve", {"title": title})["run_id"]
    with ana.stream("GET", f"/v1/runs/{run_id}/events") as response:
        task = next(event for _, event in events_in(response) if event["type"] == "human_confirm")
    assert task["show"] == {"title": title}


def test_progress_is_live_has_no_id_and_is_not_for_operators(stack, ana, person):
    gate = stack.project / token_hex()
    run_id = start(ana, "speak", {"text": "halfway", "until": str(gate)})["run_id"]
    path = f"/v1/runs/{run_id}/events"
    with person("olga", "operator").stream("GET", path) as watched, ana.stream("GET", path) as response:
        heard = (pair for pair in events_in(response) if pair[1]["type"] == "skill_progress")
        number, progress = [next(heard) for _ in range(3)][-1]
        gate.touch()
        assert "halfway" not in watched.read().decode()
    assert (number, progress["message"], progress["fraction"], progress["agent"]) == (
        None,
        "halfway",
        0.5,
        "clerk",
    )


def test_a_users_stream_holds_their_runs_and_tasks_and_nobody_elses(ana, person):
    owner, stranger = person(token_hex()), person(token_hex())
    with ExitStack() as streams:
        feeds = [events_in(streams.enter_context(c.stream("GET", "/v1/events"))) for c in (ana, stranger)]
        assert [next(feed) for feed in feeds] == [(None, {"type": "listening"})] * 2
        theirs = start(owner, "approve")["run_id"]
        task = open_task(ana, theirs)
        asked = next(event for _, event in feeds[0] if event.get("run_id") == theirs)
        assert (asked["type"], asked["confirmId"]) == ("human_confirm", task["confirmId"])
        own = start(stranger, "chain5", {"n": 0})["run_id"]
        seen = list(takewhile(lambda pair: pair[1]["type"] != "run_completed", feeds[1]))
        assert {event["run_id"] for _, event in seen} == {own}


def test_a_bad_last_event_id_is_refused(ana):
    path = f"/v1/runs/{start(ana, 'listen')['run_id']}/events"
    assert refusal(ana.get(path, headers={"Last-Event-ID": "soon"})) == (400, "bad_request")


def test_a_stopping_gateway_answers_those_who_wait_and_closes_streams(stack, person):
    with second_gateway(stack) as (url, process), ThreadPoolExecutor(1) as pool:
        client = person(token_hex(), url=url)
        with client.stream("GET", "/v1/events") as response:
            events = events_in(response)
            next(events)
            waiting = pool.submit(start, client, "listen", wait=600)
            run_id = next(events)[1]["run_id"]
            process.terminate()
            list(events)
        assert waiting.result()["run_id"] == run_id
        assert process.wait(20) == 0
