import re
import socket
from concurrent.futures import ThreadPoolExecutor
from secrets import token_hex
from urllib.parse import urlsplit

import pytest

from hyperframes.sdk.ledger import Ledger
from hyperframes.sdk.node import Node
from tests.integration.gateway.office import open_task, refusal, start

BUMP = {"receiver": "counter-agent", "skill": "bump", "payload": {"n": 1}}


def test_a_run_is_waited_for_when_it_starts_or_later_on_any_replica(ana, person, replica):
    assert start(ana, "chain5", {"n": 0}, wait=30)["output"]["n"] == 5
    run = start(ana, "slow3", {"n": 0})
    assert (run["status"], run["output"], run["error"]) == ("RUNNING", None, None)
    ended = person("ana", url=replica).get(f"/v1/runs/{run['run_id']}?wait=30").json()
    assert (ended["status"], ended["output"]["n"]) == ("COMPLETED", 3)


def test_when_the_wait_is_up_the_answer_says_what_the_run_waits_for(ana):
    run = start(ana, "listen", wait=0.3)
    run = ana.get(f"/v1/runs/{run['run_id']}?wait=0.3").json()
    assert [(wait["cause"], wait["activity_id"]) for wait in run["waiting"]] == [("event", "heard")]


def test_a_signal_with_a_key_is_delivered_once(ana):
    run_id, key = start(ana, "listen")["run_id"], {"Idempotency-Key": token_hex()}
    for _ in range(2):
        assert ana.post(f"/v1/runs/{run_id}/signals/ping", json={"build": 7}, headers=key).status_code == 200
    assert ana.get(f"/v1/runs/{run_id}?wait=30").json()["output"] == {"build": 7}


def test_a_task_is_decided_once_and_only_by_its_assignee(ana, person):
    run_id = start(person("bo"), "approve")["run_id"]
    path = f"/v1/tasks/{open_task(ana, run_id)['confirmId']}"
    assert person("cy").post(path, json={"operation": "CONFIRM"}).status_code == 403
    assert ana.post(path, json={"operation": "CONFIRM", "shownHash": "0" * 64}).status_code in (400, 409)
    key = {"Idempotency-Key": token_hex()}
    assert [ana.post(path, json={"operation": "CONFIRM"}, headers=key).status_code for _ in "12"] == [
        200,
        200,
    ]
    assert ana.post(path, json={"operation": "REJECT"}).status_code == 409
    assert person("bo").get(f"/v1/runs/{run_id}?wait=30").json()["output"] == {"verdict": "CONFIRM"}


def test_get_or_head_on_any_link_decides_nothing(ana, admin):
    run_id = start(ana, "approve")["run_id"]
    task = open_task(ana, run_id)
    before = ana.get(f"/v1/runs/{run_id}").json()
    values = {"run_id": run_id, "confirm_id": task["confirmId"]}
    paths = admin.get("/openapi.json").json()["paths"]
    links = [re.sub(r"{(\w+)}", lambda name: values.get(name[1], "ping"), path) for path in paths]
    assert f"/v1/tasks/{task['confirmId']}" in links
    query = {"operation": "CONFIRM", "_method": "POST", "workflow": "chain5"}
    for link in links:
        for method in ("GET", "HEAD"):
            override = {"X-HTTP-Method-Override": "POST"}
            with admin.stream(
                method, link, params=query, headers=override, json={"operation": "CONFIRM"}
            ) as answer:
                assert answer.status_code < 500, link
    assert open_task(ana, run_id) == task
    assert ana.get(f"/v1/runs/{run_id}").json() == before


def test_a_user_sees_only_their_own_runs_and_frames(ana, admin, person):
    run_id, stranger = start(ana, "chain5", {"n": 0}, wait=30)["run_id"], person("stranger", "analyst")
    frame_id = ana.post("/v1/frames", json=BUMP).json()["frame_id"]
    for path in (f"/v1/runs/{run_id}", f"/v1/runs/{run_id}/events", f"/v1/frames/{frame_id}"):
        assert stranger.get(path).status_code == 404
        assert admin.get(path).status_code == 200
    assert stranger.post(f"/v1/runs/{start(ana, 'listen')['run_id']}/cancel").status_code in (403, 404)
    assert stranger.get("/v1/runs").json()["runs"] == []
    operator = person("olga", "operator")
    assert operator.get(f"/v1/runs/{run_id}").json()["output"] is None
    seen = operator.get(f"/v1/frames/{frame_id}").json()
    assert [(f["payload"], f.get("erased")) for f in (seen["frame"], *seen["replies"])] == [(None, None)] * 2


def test_a_key_gives_the_same_run_on_every_replica_and_is_the_users_own(stack, person, replica):
    name, key = token_hex(), {"Idempotency-Key": "order 1"}
    clients = [person(name, url=url) for url in (None, replica) * 4]

    def post(client, given):
        return client.post("/v1/runs?wait=30", json={"workflow": "tally", "input": given}, headers=key)

    with ThreadPoolExecutor(8) as pool:
        runs = [answer.json() for answer in pool.map(lambda c: post(c, {"name": name, "a": 1}), clients)]
    runs.append(post(clients[0], {"a": 1, "name": name}).json())
    assert {(run["run_id"], run["status"]) for run in runs} == {(runs[0]["run_id"], "COMPLETED")}
    assert (stack.project / f"{name}.tally").read_text() == "x"
    assert refusal(post(clients[1], {"name": name, "a": 2})) == (409, "idempotency_key_reused")
    assert refusal(clients[0].post("/v1/frames", json=BUMP, headers=key)) == (409, "idempotency_key_reused")
    assert post(person(token_hex()), {"name": name, "a": 1}).json()["run_id"] != runs[0]["run_id"]


def test_of_racing_requests_with_one_key_only_one_body_is_accepted(person, replica):
    name, key = token_hex(), {"Idempotency-Key": "race"}
    clients = [person(name, url=url) for url in (None, replica) * 3]

    def post(n):
        return clients[n].post("/v1/frames", json=BUMP | {"payload": {"n": n}}, headers=key)

    with ThreadPoolExecutor(6) as pool:
        answers = list(pool.map(post, range(6)))
    assert sorted(answer.status_code for answer in answers) == [200] + [409] * 5
    [(n, winner)] = [(n, answer) for n, answer in enumerate(answers) if answer.is_success]
    assert winner.json()["replies"][0]["payload"]["n"] == n + 1


def test_a_frame_is_accepted_at_once_and_its_replies_are_read_later(ana, person, replica):
    fanned = {"receiver": "counter-agent", "skill": "bump_slowly", "payload": {"n": 6_000_000}}
    answer = ana.post("/v1/frames?wait=0", json=fanned)
    assert (answer.status_code, answer.json()["replies"]) == (202, [])
    later = person("ana", url=replica).get(f"/v1/frames/{answer.json()['frame_id']}?wait=30").json()
    assert [reply["sender"] for reply in later["replies"]] == ["counter-agent", "witness-agent"]
    assert later["frame"]["user"] == {"id": "ana", "roles": ["analyst"], "role": "analyst"}


async def test_a_traceparent_travels_with_the_frames(stack, ana):
    good = f"00-{token_hex(16)}-{token_hex(8)}-01"
    sent = [ana.post("/v1/frames", json=BUMP, headers={"traceparent": t}).json() for t in (good, "nonsense")]
    node = await Node.connect(stack.settings)
    try:
        frames = await Ledger(node).frames([each["frame_id"] for each in sent])
    finally:
        await node.close()
    headers = [frames[each["frame_id"]].header for each in sent]
    assert headers[0].traceparent[:35] == good[:35]
    assert headers[1].traceparent != "nonsense"


def test_workflows_are_listed_with_their_input_schemas(ana):
    listed = {flow["id"]: flow for flow in ana.get("/v1/workflows").json()["workflows"]}
    assert listed["approve"]["input_schema"]["properties"] == {"title": {"type": "string"}}
    assert "campaign-report" in listed


@pytest.mark.parametrize(
    ("path", "body", "expected"),
    [
        ("/v1/runs", b'{"workflow": "chian5"}', (422, "unknown_workflow")),
        ("/v1/runs", b'{"workflow": "approve", "input": {"title": 1}}', (422, "protocol_violation")),
        ("/v1/runs", b'{"workflow": "chain5", "inputs": {}}', (400, "bad_request")),
        ("/v1/runs", b'{"workflow": "chain5", "user": "root"}', (400, "bad_request")),
        ("/v1/runs", b"{workflow}", (400, "malformed_json")),
        ("/v1/runs", b'{"workflow": "\xff"}', (400, "malformed_json")),
        ("/v1/runs", b"", (400, "bad_request")),
        ("/v1/runs?wait=nan", b'{"workflow": "chain5"}', (400, "bad_request")),
        ("/v1/runs?wait=-1", b'{"workflow": "chain5"}', (400, "bad_request")),
        (
            "/v1/runs",
            b'{"workflow": "listen", "input": %s}' % (b"[" * 80 + b"]" * 80),
            (413, "oversized_frame"),
        ),
        ("/v1/runs", b'{"workflow": "listen", "input": %s}' % (b"[" * 10**5), (413, "oversized_frame")),
        ("/v1/runs", b'{"workflow": "listen", "input": "%s"}' % (b"x" * 600_000), (413, "oversized_frame")),
        ("/v1/runs", b" " * 3_000_000, (413, "oversized_body")),
        ("/v1/frames", b'{"receiver": "engine", "skill": "start"}', (422, "unknown_receiver")),
        ("/v1/frames", b'{"receiver": "counter-agent", "skill": "bumb"}', (422, "unknown_skill")),
        ("/v1/frames", b'{"receiver": "counter-agent", "skill": "bump"}', (422, "protocol_violation")),
        ("/v1/tasks/nonsense", b'{"operation": "CONFIRM"}', (404, "not_found")),
        ("/v1/runs/nonsense/cancel", b"", (404, "not_found")),
        ("/v1/workflows", b"", (405, "method_not_allowed")),
        ("/v2/runs", b"", (404, "not_found")),
    ],
    ids=lambda value: str(value)[:40],
)
def test_a_bad_request_gets_a_problem_with_a_stable_code(ana, path, body, expected):
    assert refusal(ana.post(path, content=body)) == expected


def test_a_body_of_unstated_length_is_cut_off_at_the_limit(ana):
    assert refusal(ana.post("/v1/runs", content=(b" " * 65536 for _ in range(64)))) == (413, "oversized_body")


def test_a_client_that_offers_http2_keeps_its_body(ana):
    offer = {"Connection": "Upgrade, HTTP2-Settings", "Upgrade": "h2c", "HTTP2-Settings": "AAMAAABk"}
    for _ in range(2):
        assert ana.post("/v1/frames", json=BUMP, headers=offer).json()["replies"][0]["payload"]["n"] == 2


def test_headers_are_limited_for_each_request_and_not_for_the_connection(ana):
    for _ in range(3):
        assert ana.get("/v1/me", headers={"Padding": "x" * 60_000}).is_success
    assert ana.get("/v1/me", headers={"Padding": "x" * 66_000}).status_code == 400


def test_a_head_that_never_ends_is_cut_off(stack):
    address = urlsplit(stack.status().url)
    with socket.create_connection((address.hostname, address.port), timeout=20) as link:
        link.sendall(b"GET /healthz HTTP/1.1\r\nPadding: " + b"x" * 66_000)
        assert link.recv(100).startswith(b"HTTP/1.1 400")
