"""Metrics, dashboards' queries and alerts, in a real Prometheus that scraped real runs. The collector is dead."""

import math
import re
import socket
import subprocess
from types import SimpleNamespace

import httpx
import pytest

from hyperframes.router.pressure import CRASHES_TO_OPEN
from hyperframes.sdk import RejectedError
from tests.integration.llm.office import open_task
from tests.integration.observability import grafana
from tests.integration.observability.office import open_office
from tests.integration.observability.prometheus import needs_prometheus, scraping
from tests.projects import REPO, eventually

pytestmark = needs_prometheus

PROMQL = list(grafana.queries("prometheus"))
REFUSALS = 11


@pytest.fixture(scope="module")
def office(tmp_path_factory):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        url, folder = f"http://127.0.0.1:{deaf.getsockname()[1]}", tmp_path_factory.mktemp("metrics")
        with open_office(folder, url, OTEL_EXPORTER_OTLP_TIMEOUT="1") as office:
            yield office


@pytest.fixture(scope="module")
def prometheus(office, tmp_path_factory):
    with scraping(office.stack, tmp_path_factory.mktemp("prometheus")) as prometheus:
        yield prometheus


@pytest.fixture(scope="module", autouse=True)
def work(office, prometheus):
    """Work before the first scrape, whose counters are first seen above zero, and then work after it."""
    client = office.client
    assert office.think().status == client.run("team", {}).status == "COMPLETED"
    assert client.run("single", {"n": 3000}).status == client.run("loop", {}).status == "COMPLETED"
    assert client.run("second-try", {}).status == "FAILED"
    for workflow in ("review", "crashing"):
        open_task(client, client.start(workflow, {}))
    for _ in range(REFUSALS):
        with pytest.raises(RejectedError):
            client.emit("clerk", "bump", {"n": "one"})
    processes = sum(bool(service.metrics_url) for service in office.stack.status().services)
    eventually(lambda: prometheus.values("sum(hyperframes_ready)") == {"": processes}, 60)

    (reply,) = client.emit("witness", "see", {})
    office.think()
    looping = client.start("loop", {"hang": True})
    eventually(lambda: prometheus.values("hyperframes_live_chain_length", "workflow") == {"loop": 111}, 60)
    for _ in range(CRASHES_TO_OPEN):
        client.emit("clerk", "crash", {})
    eventually(lambda: prometheus.values("hyperframes_circuit_open", "agent")["clerk"], 60)
    return SimpleNamespace(reply=reply, looping=looping)


def panel(title):
    return dict(PROMQL)[title]


@pytest.mark.parametrize(("title", "query"), PROMQL, ids=[title for title, _ in PROMQL])
def test_each_panel_has_data(prometheus, title, query):
    query = query.removesuffix(" or vector(0)")
    eventually(
        lambda: any(
            not math.isnan(float(e["value"][1])) for e in prometheus.get("query", query=query)["result"]
        ),
        10,
    )


def test_totals_miss_nothing_that_happened_before_a_series_was_first_scraped(prometheus):
    assert prometheus.values(panel("Tokens")) == {"": 440}
    assert prometheus.values(panel("Cost by workflow"), "workflow") == {"thinking": pytest.approx(1.12)}
    assert prometheus.values(panel("Cost by model"), "model") == {"example-model": pytest.approx(1.12)}
    assert prometheus.values(panel("Failed")) == {"": 1}
    assert prometheus.values(panel("Refused")) == {"": REFUSALS}
    assert prometheus.values(panel("Fallbacks"), "workflow") == {"single": 1}
    assert prometheus.values(panel("Escalations"), "workflow", "reason") == {"crashing retries_exhausted": 1}


def test_gauges_say_what_waits(prometheus):
    assert prometheus.values(panel("Waiting tasks")) == {"": 2}
    assert prometheus.values(panel("Live runs")) == {"": 3}
    assert prometheus.values(panel("Open circuits")) == {"": 1}


def test_frames_are_counted_by_receiver_and_status(prometheus):
    received = prometheus.values("hyperframes_received_total", "agent", "status")
    assert (received["clerk protocol_violation"], received["witness valid"]) == (REFUSALS, 6)
    durations = prometheus.values("agent_skill_duration_seconds_count", "agent", "skill")
    assert durations["witness see"] == 6


def test_a_frame_id_is_an_exemplar_and_never_a_label(prometheus, work):
    def exemplars(query):
        found = prometheus.get("query_exemplars", query=query)
        return {exemplar["labels"]["frame_id"] for series in found for exemplar in series["exemplars"]}

    assert work.reply.frame_id in exemplars("provenance_chain_length_bucket")
    assert exemplars("agent_skill_duration_seconds_bucket") and exemplars(
        "hyperframes_run_duration_seconds_bucket"
    )
    assert not re.search("HF-|ctx-", str(prometheus.get("series", **{"match[]": '{job="hyperframes"}'})))


def test_the_alerts_that_this_work_earns_fire(prometheus):
    def raised():
        return {
            (a["labels"]["alertname"], a["annotations"]["summary"])
            for a in prometheus.get("alerts")["alerts"]
        }

    expected = {
        ("HyperFramesRefusals", "Frames from gateway are being refused with protocol_violation."),
        ("HyperFramesCircuitOpen", "clerk keeps crashing, so its tasks are refused."),
        ("HyperFramesRunsEscalated", "A run of crashing stopped for a person, with retries_exhausted."),
        ("HyperFramesChainsGrowing", "Chains of loop have grown past the set length."),
    }
    eventually(lambda: raised() == expected)
    assert {rule["health"] for group in prometheus.get("rules")["groups"] for rule in group["rules"]} == {
        "ok"
    }
    long_chains = prometheus.values("hyperframes:long_chains:total > 0", "workflow")
    assert long_chains == {"loop": 1}


def test_rules_and_variables_read_only_metrics_that_exist(prometheus):
    variables = [
        each["query"] for board in grafana.DASHBOARDS.values() for each in board["templating"]["list"]
    ]
    text = " ".join([*variables, *(rule["expr"] for rule in grafana.RULES)])
    read = set(re.findall(r"\b(?:hyperframes|provenance)[_:][\w:]+", text))
    assert len(read) > 10
    assert read <= set(prometheus.get("label/__name__/values"))


def test_the_manual_lists_every_metric(prometheus):
    series = set(prometheus.get("label/__name__/values"))
    ours = {name for name in series if name.startswith(("hyperframes_", "agent_", "provenance_"))}
    listed = re.findall(
        r"^\| `((?:hyperframes|agent|provenance)_\w+)`", (REPO / "docs/observability.md").read_text(), re.M
    )
    assert {re.sub("_(bucket|count|sum)$", "", name) for name in ours} == set(listed)


def test_promtool_finds_no_fault_in_what_is_exposed(office):
    for service in office.stack.status().services:
        if service.name in ("router", "engine", "auditor", "clerk"):
            exposed = httpx.get(service.metrics_url, trust_env=False).text
            done = subprocess.run(
                ["promtool", "check", "metrics"], input=exposed, text=True, capture_output=True
            )
            assert done.returncode == 0, done.stderr


def test_a_dead_collector_shows_in_the_metrics_and_once_in_the_log(office, prometheus):
    spans = prometheus.values("sum by (stage) (hyperframes_spans_total)", "stage")
    assert spans["made"] > 500 and spans["exported"] == 0
    for name in ("router", "engine"):
        assert [line["event"] for line in office.log(name)].count("spans_lost") == 1


def test_every_line_of_a_log_is_json_and_a_failure_names_its_frame(office):
    for name in ("router", "engine", "memory", "auditor", "gateway", "clerk"):
        assert all({"event", "level", "timestamp", "service"} <= line.keys() for line in office.log(name))
    in_run, in_emit, *_ = [line for line in office.log("clerk") if line["event"] == "skill_failure"]
    assert in_run["run_id"] == in_run["context_id"] == "ctx-" + in_run["trace_id"]
    assert in_emit["run_id"] is None and in_emit["frame_id"].startswith("HF-")
