"""Failures of every kind leave no payload value, token or webhook URL in a log, an error or a header."""

import time

import httpx

from hyperframes.protocol import tokens
from hyperframes.protocol.lookups import SearchQuery
from hyperframes.sdk.ledger import Ledger
from hyperframes.sdk.settings import Settings
from tests.integration.distribution.loopback import Reply, Server
from tests.projects import eventually, write_project

VALUE, HOOK = "salary-of-the-director", "hook-7f3a9c51d2"


def provoke(office, token):
    """Gives the text of each error that the caller is shown."""
    with httpx.Client(base_url=f"{office.status().url}/v1", trust_env=False, timeout=30) as http:

        def post(path, body, bearer=token):
            return http.post(path, json=body, headers={"Authorization": f"Bearer {bearer}"})

        def emit(receiver, skill, payload):
            return post("/frames", {"receiver": receiver, "skill": skill, "payload": payload})

        failed = [
            emit("clerk", "crash", {"text": VALUE}),
            emit("clerk", "note", {"seconds": VALUE}),
            emit("distribution-agent", "deliver", {"channel": "chat", "title": VALUE, "text": VALUE}),
        ]
        refused = [
            emit("clerk", "note", VALUE),
            post("/runs", {"workflow": "campaign-report", "input": {"language": VALUE}}),
            post("/frames", {"receiver": "clerk", "skill": "note", "payload": {"a": VALUE}}, f"{token}x"),
        ]
        run = post("/runs?wait=20", {"workflow": "errand", "input": {"needs": VALUE, "code": "bad_input"}})
    replies = [answer.json()["replies"][0] for answer in failed]
    assert [reply["status"] for reply in replies] == ["error"] * 3
    assert [answer.status_code for answer in refused] == [422, 422, 401]
    assert run.json()["status"] == "FAILED"
    return [
        str(part)
        for part in (*(r["payload"] for r in replies), *(a.text for a in refused), run.json()["error"])
    ]


async def test_nothing_confidential_is_logged(office, local):
    keys = office.settings.state / "keys"
    secret = Settings.of("gateway", office.project).secret("token.secret")
    token = tokens.issue(secret, tokens.NewToken("ana", ("analyst",)), now_seconds=int(time.time())).token
    with Server(lambda request: Reply(f"no such hook {request.path}: {VALUE}", 404)) as vendor:
        channels = "channels: {chat: {type: slack, role: analyst, url: {file: hook.txt}}}"
        write_project(office.project, {"channels.yaml": channels, "hook.txt": f"{vendor.url}/{HOOK}"})
        errors = provoke(office, token)
        assert vendor.requests

    eventually(lambda: "skill_failure" in office.log("clerk").read_text())
    eventually(lambda: "frame_refused" in office.log("router").read_text())
    texts = {path.name: path.read_text() for path in office.log("clerk").parent.iterdir()}
    texts["errors"] = "\n".join(errors)
    texts["headers"] = str([frame.sealed async for frame in Ledger(local).each(SearchQuery(limit=1000))])
    secrets = [VALUE, HOOK, token.rpartition(".")[2], *(path.read_text() for path in keys.glob("*/*"))]
    assert [(place, secret) for place, text in texts.items() for secret in secrets if secret in text] == []
