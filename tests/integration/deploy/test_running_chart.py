"""The chart with its default values, three NATS servers among them, run from what the API server holds."""

import json
import shutil
import time
from contextlib import closing, suppress
from secrets import token_hex

import httpx
import pytest

from tests.integration.deploy.host import tool
from tests.integration.deploy.jobs import gateway_of, main_job, steady_runs, succeed
from tests.integration.deploy.release import Release
from tests.projects import eventually, example_project, write_project

pytestmark = [pytest.mark.long, pytest.mark.timeout(400)]

ADDED = """
  doubling_agent:
    responsibility_scope: Doubles a number.
    run: doubling:agent
    skills:
      double:
        input_schema: {type: object, required: [n], properties: {n: {type: integer}}}
        output_schema: {type: object, error_handling: {on_missing_input: structured_error}}
"""
DOUBLING = """
    from hyperframes.sdk import Agent

    agent = Agent("doubling_agent")

    @agent.skill
    def double(n: int) -> dict:
        return {"n": 2 * n}
"""
TEMPLATES = {
    "templates/report.md": "{% include 'parts/页 脚.md' %}",
    "templates/parts/页 脚.md": "Our own layout",
}


@pytest.fixture(scope="module")
def release(cluster, tmp_path_factory):
    tool("nats-server")
    with closing(Release(cluster, tmp_path_factory.mktemp("running"))) as release:
        example_project(release.project, TEMPLATES)
        release.deploy()
        release.kubelet.wait_started()
        yield release


@pytest.fixture(scope="module")
def admin(release):
    return release.sign_in()


def streams_of(release, pod="hyperframes-nats-0"):
    url = f"http://{release.kubelet.host.address(pod)}:8222/jsz?acc=core&consumers=true"
    [account] = httpx.get(url, trust_env=False).json()["account_details"]
    return {stream["name"]: stream for stream in account["stream_detail"]}


def test_the_main_job_runs_on_three_nats_servers(release, admin):
    out = main_job(release.folder, admin)
    assert (out / "report.md").read_text().strip().endswith("Our own layout")
    for n in range(3):
        streams = streams_of(release, f"hyperframes-nats-{n}")
        assert streams["HF_ARTIFACTS"]["state"]["messages"] > 0
        assert {"engine", "finance-agent"} <= {
            each["name"] for each in streams["HF_LEDGER_3"]["consumer_detail"]
        }
    assert {pod.starts for pod in release.kubelet.pods.values()} == {1}


def test_forgetting_reaches_every_nats_server(release, admin):
    def holders():
        stored = (path for path in release.folder.glob("hyperframes-nats-?/data/**/*") if path.is_file())
        found = set()
        for path in stored:
            with suppress(FileNotFoundError):
                found |= {path.relative_to(release.folder)} if note.encode() in path.read_bytes() else set()
        return found

    note = token_hex(16)
    emit = ("emit", "counter-agent", "bump", "--payload", json.dumps({"n": 1, "note": note}), "--json")
    sent = json.loads(succeed(release.folder, admin, *emit))
    eventually(lambda: len({path.parts[0] for path in holders()}) == 3)
    succeed(release.folder, admin, "forget", sent["frame_id"], "--yes")
    eventually(lambda: all("$SYS" in path.parts for path in holders()))
    eventually(lambda: not holders(), 240)  # A server trims its replication log every two to three minutes.


def test_helm_test_passes(release):
    assert "Succeeded" in release.helm("test").stdout
    assert "report.pdf" in release.log("hyperframes-test")


def test_every_probe_passes(release):
    for pod in [pod for pod in release.kubelet.pods.values() if "livenessProbe" in pod.container]:
        for probe in ("readinessProbe", "livenessProbe"):
            assert "exec" in pod.container[probe] or release.kubelet.probe(pod, probe), (pod.name, probe)


def test_adding_and_removing_an_agent_restarts_nothing_and_drops_no_frame(release, admin):
    before, keys, team = (
        release.kubelet.pids(),
        release.key_secrets(),
        (release.project / "agents.yaml").read_text(),
    )
    workflow = "id: twice\nactivities: [{id: it, type: TASK, config: {skills: [double]}, input: '${input}'}]"
    with steady_runs(admin):
        added = {"agents.yaml": team + ADDED, "doubling.py": DOUBLING}
        write_project(release.project, added | {"workflows/twice.yaml": workflow + "\noutput: ${it}"})
        release.deploy()
        release.kubelet.wait_started()
        with gateway_of(admin) as gateway:
            eventually(lambda: "twice" in gateway.get("/v1/workflows").text)
        run = succeed(release.folder, admin, "run", "twice", "--input", '{"n": 21}', "--json")
        assert json.loads(run)["output"] == {"n": 42}
        assert len(release.kubelet.pids()) == len(before) + 1

        write_project(release.project, {"agents.yaml": team})
        (release.project / "workflows/twice.yaml").unlink()
        release.deploy()
        eventually(lambda: len(release.kubelet.pids()) == len(before))
        eventually(lambda: release.log("hyperframes-nats-2").count("Reloaded server configuration") == 4)
    assert release.kubelet.pids() == before
    assert keys.items() < release.key_secrets().items()


def test_keys_rotate_under_load_and_the_ledger_still_audits(release, admin):
    before = release.kubelet.pids()
    release.values["keys"]["generations"] = {"router": 2, "counter-agent": 2, "gateway": 2}
    with steady_runs(admin):
        release.deploy()
        time.sleep(2)  # Each process looks at its key once a second.
    assert release.kubelet.pids() == before

    old, _ = release.trusted("counter-agent")
    release.values["keys"]["revoked"] = [old["key_id"]]
    release.deploy()
    eventually(lambda: release.kubelet.pods["hyperframes-counter-agent-0"].starts > 1)
    with steady_runs(admin):
        time.sleep(4)  # Past the time from which the old key is refused.
    succeed(release.folder, admin, "audit")


@pytest.mark.parametrize("pod", ["nats-0", "nats-1", "nats-2", "redis-0", "router-0", "engine-0"])
def test_no_run_is_lost_with_a_pod(release, admin, pod):
    with steady_runs(admin), release.kubelet.killed(f"hyperframes-{pod}"):
        if pod != "redis-0":
            main_job(release.folder, admin)


def test_a_rolling_restart_drains(release, admin):
    kubelet = release.kubelet
    with steady_runs(admin, "slow3", steps=3):
        for name in ("router-0", "engine-1", "memory-0", "counter-agent-0", "auditor-0"):
            process = kubelet.pods[f"hyperframes-{name}"].process
            process.terminate()
            assert process.wait(35) == 0
            kubelet.wait_started()


def waiting_run(admin):
    with gateway_of(admin) as gateway:
        run_id = gateway.post("/v1/runs", json={"workflow": "review", "input": {"n": 0}}).json()["run_id"]
        eventually(lambda: gateway.get("/v1/tasks", params={"run_id": run_id}).json()["tasks"])
    return run_id


def finish(admin, run_id):
    with gateway_of(admin) as gateway:
        [task] = eventually(
            lambda: gateway.get("/v1/tasks", params={"run_id": run_id}).json().get("tasks"), 120
        )
        gateway.post(f"/v1/tasks/{task['confirmId']}", json={"operation": "CONFIRM"}).raise_for_status()
        gateway.post(f"/v1/runs/{run_id}/signals/ci.finished", json={"build": 7}).raise_for_status()
        assert gateway.get(f"/v1/runs/{run_id}", params={"wait": 60}).json()["output"] == {"n": 2, "build": 7}


@pytest.mark.parametrize("pod", ["nats-1", "redis-0"])
def test_no_run_is_lost_with_a_volume(release, admin, pod):
    run_id, name = waiting_run(admin), f"hyperframes-{pod}"
    before = streams_of(release, "hyperframes-nats-1")["HF_ARTIFACTS"]["state"]["messages"]
    with release.kubelet.killed(name):
        shutil.rmtree(release.folder / name / "data")
    finish(admin, run_id)
    assert streams_of(release, "hyperframes-nats-1")["HF_ARTIFACTS"]["state"]["messages"] >= before
    succeed(release.folder, admin, "audit")


def test_saved_keys_and_volumes_make_the_same_deployment_again(release, admin):
    run_id, keys, kubelet = waiting_run(admin), release.key_secrets(), release.kubelet
    succeed(release.folder, admin, "audit", "--export", "checkpoints.jsonl")
    labelled = ("secret,configmap", "-n", release.namespace, "-l", "hyperframes/keys-of=hyperframes")
    saved = release.cluster.kubectl("get", *labelled, "-o", "yaml").stdout
    release.helm("uninstall")
    eventually(lambda: all(pod.process.poll() is not None for pod in list(kubelet.pods.values())), 100)
    release.cluster.kubectl("delete", *labelled)
    assert not release.key_secrets()

    release.cluster.kubectl("create", "-f", "-", input=saved)
    release.deploy()
    kubelet.wait_started()
    assert release.key_secrets() == keys
    finish(admin, run_id)
    succeed(release.folder, admin, "audit", "--against", "checkpoints.jsonl")
