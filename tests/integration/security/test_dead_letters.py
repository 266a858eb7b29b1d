"""Requests that failed for good: listing, resending, and a frame that kills its agent."""

import asyncio
import time
from secrets import token_hex

import httpx
import pytest

from hyperframes.protocol import tokens
from hyperframes.sdk import BlockingClient, Client
from hyperframes.sdk.bus import now
from hyperframes.sdk.settings import Settings
from tests.integration.security.office import printed, request
from tests.projects import cli, eventually


@pytest.fixture
def http(office):
    secret = Settings.of("gateway", office.project).secret("token.secret")

    def call(method, path, user="root", role="admin", **options):
        token = tokens.issue(secret, tokens.NewToken(user, (role,)), now_seconds=int(time.time())).token
        return client.request(method, path, headers={"Authorization": f"Bearer {token}"}, **options)

    with httpx.Client(base_url=f"{office.status().url}/v1", trust_env=False, timeout=30) as client:
        yield call


@pytest.fixture
def client(office):
    with BlockingClient.connect(project=office.project) as connected:
        yield connected


def listed(http, *who, **match):
    letters = http("GET", "/dead-letters?limit=200", *who).raise_for_status().json()["dead_letters"]
    return [letter for letter in letters if match.items() <= letter.items()]


def failed_emit(http, needs, *who, **more):
    body = {"receiver": "clerk", "skill": "fussy", "payload": {"needs": needs, **more}}
    return http("POST", "/frames", *who, json=body).json()["frame_id"]


def test_a_failed_emit_is_listed_shown_and_resent_once(office, http):
    frame_id = failed_emit(http, needs := token_hex(8), "ana", "analyst")
    assert frame_id in cli(office.project, "dead-letters").stdout
    shown = printed(cli(office.project, "dead-letters", "show", frame_id, "--json"))
    assert (shown["reason"], shown["error"]["code"], shown["payload"]) == (
        "failed",
        "no_file",
        {"needs": needs},
    )

    (office.project / needs).touch()
    resent = printed(cli(office.project, "dead-letters", "resend", frame_id, "--json"))
    sent = http("GET", f"/frames/{resent['frame_id']}?wait=10").json()
    assert (sent["frame"]["references"], sent["frame"]["metadata"]["resent_by"]) == ([frame_id], "local")
    assert sent["replies"][0]["payload"] == {"user": "ana"}
    assert not listed(http, frame_id=frame_id) + listed(http, frame_id=resent["frame_id"])
    again = cli(office.project, "dead-letters", "resend", frame_id)
    assert (again.returncode, "not a dead letter" in again.stderr) == (2, True)


def test_a_resend_that_fails_takes_the_old_letters_place(http):
    frame_id = failed_emit(http, "nowhere")
    resent = http("POST", f"/dead-letters/{frame_id}/resend").json()["frame_id"]
    assert eventually(lambda: listed(http, frame_id=resent))
    assert not listed(http, frame_id=frame_id)


def test_a_transformed_emit_is_one_letter_and_is_transformed_once(office, http):
    failed_emit(http, needs := token_hex(8), "tom", "analyst", rename=True)
    [letter] = listed(http, user="tom")
    (office.project / f"{needs}.renamed").touch()
    resent = http("POST", f"/dead-letters/{letter['frame_id']}/resend").json()["frame_id"]
    assert http("GET", f"/frames/{resent}?wait=10").json()["replies"][0]["payload"] == {"user": "tom"}
    assert not listed(http, user="tom")


def test_each_role_gets_only_its_share(http):
    frame_id = failed_emit(http, "nowhere", "ana", "analyst")
    path = f"/dead-letters/{frame_id}"
    assert listed(http, "ana", "analyst", frame_id=frame_id)
    assert not listed(http, "bob", "analyst", frame_id=frame_id)
    assert http("GET", path, "bob", "analyst").status_code == 404
    assert http("POST", f"{path}/resend", "bob", "analyst").status_code == 404
    assert http("POST", f"{path}/resend", "aud", "auditor").status_code == 403
    for_operator = http("GET", path, "ops", "operator").json()
    assert (for_operator["reason"], for_operator["error"], for_operator["payload"]) == ("failed", None, None)
    assert http("POST", f"{path}/resend", "ops", "operator").status_code == 200


async def test_an_unanswered_request_is_a_letter_only_past_its_deadline(http, local):
    waiting = request("local", "competitive-agent", "compare")
    late = request("local", "competitive-agent", "compare", expires_at=now() + 300)
    await asyncio.gather(local.send(waiting), local.send(late))
    await asyncio.sleep(0.35)
    assert [letter["reason"] for letter in listed(http, frame_id=late.header.frame_id)] == ["expired"]
    assert not listed(http, frame_id=waiting.header.frame_id)


@pytest.mark.parametrize("who", [("root", "admin"), ("ops", "operator")])
def test_a_step_is_one_letter_after_its_last_attempt_and_resumes_in_its_run(office, http, client, who):
    run = client.start("errand", {"needs": (needs := token_hex(8)), "retryable": True})
    [task] = eventually(lambda: client.tasks(run.run_id))
    [letter] = listed(http, run_id=run.run_id)
    assert letter["confirm_id"] == task.confirm_id
    (office.project / needs).touch()
    assert http("POST", f"/dead-letters/{letter['frame_id']}/resend", *who).json()["run_id"] == run.run_id
    assert client.wait(run.run_id, timeout=20).status == "COMPLETED"
    assert not listed(http, run_id=run.run_id)


def test_a_step_that_a_person_dealt_with_is_no_letter(http, client):
    run = client.start("errand", {"needs": "nowhere"})
    [task] = eventually(lambda: client.tasks(run.run_id))
    assert listed(http, run_id=run.run_id)
    client.decide(task.confirm_id, "TERMINATE")
    assert not listed(http, run_id=run.run_id)


def test_the_step_that_failed_a_run_is_resent_by_retrying_the_run(office, http, client):
    run = client.run("errand", {"needs": (needs := token_hex(8)), "code": "bad_input"})
    [letter] = listed(http, run_id=run.run_id)
    assert (run.status, letter["confirm_id"]) == ("FAILED", None)
    (office.project / needs).touch()
    http("POST", f"/dead-letters/{letter['frame_id']}/resend").raise_for_status()
    assert client.wait(run.run_id, timeout=20).status == "COMPLETED"


@pytest.mark.long
async def test_a_frame_that_kills_its_agent_is_given_up_and_takes_no_other_with_it(office, http):
    async with Client.connect(project=office.project) as client:
        beside = [client.emit("clerk", "note", {"seconds": 0.5}) for _ in range(3)]
        [deadly], *others = await asyncio.gather(client.emit("clerk", "die", {}), *beside)
    assert (deadly.payload["code"], deadly.payload["retryable"]) == ("process_died", False)
    assert [reply.status for [reply] in others] == ["ok"] * 3
    assert listed(http, frame_id=deadly.parents[0])
