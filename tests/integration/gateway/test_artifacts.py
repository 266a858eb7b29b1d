from hashlib import sha256
from pathlib import Path

import pytest

from tests.integration.gateway.office import open_task, refusal, start


def upload(client, content=b"a,b\n", name="ledger.csv", **headers):
    answer = client.post("/v1/artifacts", params={"name": name}, content=content, headers=headers)
    assert answer.status_code == 201, answer.text
    return answer.json()


def fetch(client, artifact, **query):
    return client.get(f"/v1/artifacts/{artifact['artifact_id']}", params=query)


@pytest.mark.parametrize("size", [0, 1, 1024**2, 3 * 1024**2 + 1])
def test_a_file_comes_back_as_it_went_in(ana, size):
    content = (bytes(range(251)) * (size // 251 + 1))[:size]
    artifact = upload(ana, content)
    assert (artifact["sha256"], artifact["media_type"]) == (sha256(content).hexdigest(), "text/csv")
    assert fetch(ana, artifact).content == content


@pytest.mark.parametrize("media_type", ["text/html", "image/svg+xml", "application/xhtml+xml", "text/xml"])
def test_a_download_is_never_a_page_and_its_name_stays_text(ana, media_type):
    name = '../a"; x=\r\nSet-Cookie: y=报告.html'
    headers = fetch(ana, upload(ana, b"<script>", name, **{"Content-Type": media_type})).headers
    assert (headers["content-type"], headers["x-content-type-options"]) == (
        "application/octet-stream",
        "nosniff",
    )
    assert headers["content-disposition"].startswith('attachment; filename="a__ x___Set-Cookie_ y___.html"; ')
    assert "set-cookie" not in headers


def test_anothers_file_can_be_neither_read_nor_handed_to_an_agent(ana, person):
    artifact, thief = upload(ana), person("thief", "analyst")
    own_run = start(thief, "listen")["run_id"]
    assert fetch(thief, artifact).status_code == 403
    assert fetch(thief, artifact, run_id=own_run).status_code == 403
    given = {"source": artifact}
    attempts = {
        "/v1/runs": {"workflow": "copy", "input": given},
        "/v1/frames": {"receiver": "clerk", "skill": "copy", "payload": given},
        f"/v1/runs/{own_run}/signals/ping": given,
    }
    assert [thief.post(path, json=body).status_code for path, body in attempts.items()] == [403] * 3


def test_a_files_roles_bind_the_user_who_asked_for_it_too(ana, admin):
    run = start(ana, "copy", {"source": upload(ana)}, wait=30)
    [copy], rows = run["output"]["files"], run["output"]["rows"]
    assert fetch(ana, copy).content == b"a,b\n"
    assert fetch(ana, rows, run_id=run["run_id"]).status_code == 403
    assert fetch(admin, rows).content == b"rows"


def test_an_approver_reads_the_file_that_their_task_shows(ana, person):
    requester = person("bo")
    artifact = upload(requester)
    task = open_task(ana, start(requester, "approve", {"file": artifact})["run_id"])
    assert fetch(ana, artifact).status_code == 403
    assert fetch(ana, artifact, run_id=task["confirmId"]).content == b"a,b\n"


def test_a_bad_upload_is_refused_with_its_remedy(ana):
    assert refusal(ana.post("/v1/artifacts", content=b"x")) == (400, "bad_request")
    assert refusal(ana.post("/v1/artifacts?name=a&media_type=a%0Ab", content=b"x")) == (400, "bad_request")
    assert refusal(ana.post("/v1/artifacts?name=a", files={"file": b"x"})) == (415, "unsupported_media_type")
    assert refusal(ana.get("/v1/artifacts/art-1")) == (404, "not_found")


@pytest.mark.long
@pytest.mark.timeout(900)
def test_a_gigabyte_streams_through_without_being_held(stack, ana):
    def peak_megabytes():
        status = Path(f"/proc/{stack.pid('gateway')}/status").read_text()
        return int(status.partition("VmHWM:")[2].split()[0]) / 1024

    before, digest = peak_megabytes(), sha256()
    artifact = upload(ana, (bytes([n % 251]) * 1024**2 for n in range(1024)), "big.bin")
    with ana.stream("GET", f"/v1/artifacts/{artifact['artifact_id']}") as response:
        for block in response.iter_bytes():
            digest.update(block)
    assert (artifact["size"], digest.hexdigest()) == (1024**3, artifact["sha256"])
    assert peak_megabytes() - before < 100
