"""Work for a deployment to do, and the checks that it was done right."""

import json
import threading
from contextlib import contextmanager
from secrets import token_hex

import httpx

from tests.projects import cli, eventually, shared

LEDGER, ORDERS = "uk_qcda_spend_2010_04.csv", "uci_online_retail_2011_01_19_to_02_17.csv"


def succeed(folder, environment, *arguments):
    done = cli(folder, *arguments, env=environment)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def main_job(folder, environment):
    """Run it on a real ledger, and give the folder of its results."""
    out = folder / f"out-{token_hex(4)}"
    files = [f"--file=ledger={shared('data', LEDGER)}", f"--file=orders={shared('data', ORDERS)}"]
    given = '{"campaign_id": "SUMMER", "budget": 6000000, "currency": "GBP"}'
    succeed(folder, environment, "run", "campaign-report", "--out", out, *files, "--input", given)
    expected = {
        each["file"]: each["total"] for each in json.loads(shared("data", "expected.json").read_text())
    }
    summary = json.loads((out / "summary.json").read_text())
    assert (summary["spend"]["total"], summary["revenue"]["total"]) == (expected[LEDGER], expected[ORDERS])
    assert (out / "report.pdf").read_bytes().startswith(b"%PDF")
    return out


def gateway_of(environment):
    headers = {"Authorization": f"Bearer {environment['HYPERFRAMES_TOKEN']}"}
    return httpx.Client(
        base_url=environment["HYPERFRAMES_URL"], headers=headers, timeout=100, trust_env=False
    )


@contextmanager
def steady_runs(environment, workflow="chain5", steps=5):
    """Starts ten runs a second, 2,000 at most, while the block lasts. Each must be accepted and end right."""
    started, faults, stop = {}, [], threading.Event()

    def keep_starting():
        while not stop.wait(0.1) and (n := len(started)) < 2000 and not faults:
            try:
                answer = gateway.post("/v1/runs", json={"workflow": workflow, "input": {"n": n}})
                started[answer.raise_for_status().json()["run_id"]] = n
            except httpx.HTTPError as error:
                faults.append(getattr(getattr(error, "response", None), "text", error))

    with gateway_of(environment) as gateway:
        thread = threading.Thread(target=keep_starting)
        thread.start()
        try:
            eventually(lambda: len(started) >= 5 or faults)
            yield
            so_far = len(started)
            eventually(lambda: len(started) >= so_far + 5 or faults, 100)
        finally:
            stop.set()
            thread.join()
        assert not faults
        for run_id, n in started.items():
            ended = gateway.get(f"/v1/runs/{run_id}", params={"wait": 60}).json()
            assert (ended.get("status"), (ended.get("output") or {}).get("n")) == ("COMPLETED", n + steps), (
                ended
            )
