"""The shape of traces as a collector receives them."""

import json
import subprocess
import sys
from secrets import token_hex

import pytest

from hyperframes.protocol import ids, tracing
from hyperframes.protocol.errors import SetupError
from hyperframes.sdk.logs import Log
from hyperframes.sdk.metrics import Metrics
from hyperframes.sdk.settings import Settings
from hyperframes.sdk.spans import Spans
from tests.integration.llm.office import open_task
from tests.integration.observability.collector import Collector, Trace
from tests.integration.observability.office import SECRET, open_office
from tests.projects import cli, eventually

START = ["send engine", "route engine", "process engine"]
CLERK = ["send clerk", "route clerk", "process clerk"]
WITNESS = ["send witness", "route witness", "process witness"]


@pytest.fixture(scope="module")
def collector():
    with Collector() as collector:
        yield collector


@pytest.fixture(scope="module")
def office(tmp_path_factory, collector):
    with open_office(
        tmp_path_factory.mktemp("traces"), collector.url, OTEL_BSP_SCHEDULE_DELAY="50"
    ) as office:
        yield office


@pytest.fixture
def client(office):
    return office.client


@pytest.fixture
def trace_of(collector):
    def find(identifier, *awaited, outside=()):
        """The one trace that holds an id, once it has the awaited spans and lacks no parent or link."""

        def whole():
            spans = list(collector.spans)
            holders = {span.trace_id for span in spans if identifier in span.facts.values()}
            assert len(holders) <= 1
            trace = Trace(span for span in spans if span.trace_id in holders)
            arrived = holders and all(len(trace.named(name)) >= awaited.count(name) for name in awaited)
            return arrived and trace.missing() == set(outside) and trace

        return eventually(whole)

    return find


def caller(flags="01"):
    trace_id, span = token_hex(16), token_hex(8)
    return trace_id, span, f"00-{trace_id}-{span}-{flags}"


def test_a_run_is_one_trace_across_services_rule_copies_and_child_runs(client, trace_of):
    run = client.run("team", {})
    trace = trace_of(run.run_id, "process engine", "run team")

    assert {span.trace_id for span in trace.spans} == {run.run_id.removeprefix("ctx-")}
    assert {span.service for span in trace.spans} == {"gateway", "router", "engine", "clerk", "witness"}
    assert [(span.name, span.service) for span in trace.spans if not span.parent] == [
        ("send engine", "gateway")
    ]
    assert sorted(map(trace.path, trace.named("process witness"))) == [
        [*START, "run team", "run consulting", *CLERK, *WITNESS],
        [*START, "run team", "send clerk", "route clerk", *WITNESS],
        [*START, "run team", *WITNESS],
    ]
    assert [span.facts["rules"] for span in trace.named("route clerk") if "rules" in span.facts] == [["copy"]]
    assert all(0 < span.times[0] <= span.times[1] and not span.failed for span in trace.spans)


def test_a_join_links_to_the_work_of_each_branch(client, trace_of):
    trace = trace_of(client.run("team", {}).run_id, "process engine")
    (join,) = [span for span in trace.named("send witness") if span.service == "engine"]
    assert {"bump", "consult"} <= {span.facts["skill"] for span in trace.linked(join)}
    assert {span.name for span in trace.linked(join)} <= {"process clerk", "process witness"}


def test_a_join_of_more_than_a_frame_can_cite_reaches_every_item(client, trace_of):
    trace = trace_of(client.run("wide", {"items": list(range(20))}).run_id, "process engine")
    folds = trace.linked(trace.one("send witness"))
    assert {fold.name for fold in folds} == {"join"}

    def sources(span):
        return {
            s
            for other in trace.linked(span)
            for s in (sources(other) if other.name == "join" else [other.id])
        }

    assert sources(trace.one("send witness")) == {span.id for span in trace.named("process clerk")}
    assert len(trace.named("process clerk")) == 20


def test_every_id_finds_the_trace(office, client, trace_of):
    run = client.run("team", {})
    trace = trace_of(run.run_id, "process engine", "run team")
    frames = json.loads(cli(office.stack.project, "trace", run.run_id, "--json").stdout)["frames"]
    found = {span.facts.get(key) for span in trace.spans for key in ("frame.id", "reply.id")} - {None}
    assert found == {frame["frame_id"] for frame in frames if frame["kind"] != "note"}
    assert {span.facts["context.id"] for span in trace.spans} == {run.run_id}
    children = {event["run_id"] for event in client.events(run.run_id)} - {run.run_id}
    assert children == {trace.one("run consulting").facts["child.id"]}


def test_a_run_continues_its_callers_trace_through_a_persons_decision(client, trace_of):
    trace_id, span, traceparent = caller()
    run = client.start("review", {}, traceparent=traceparent)
    client.decide(open_task(client, run), "CONFIRM")
    trace = trace_of(run.run_id, "process engine", "run review", outside=[span])

    assert (trace.one("send engine").trace_id, trace.one("send engine").parent) == (trace_id, span)
    assert trace.path(trace.one("decide")) == [*START, "run review", "decide"]
    assert trace.one("human_confirm").facts["activity.id"] == "approve"
    assert trace.linked(trace.one("send clerk")) == [trace.one("decide")]
    (decided,) = [event for event in client.events(run.run_id) if event["type"] == "human_decided"]
    assert trace.one("decide").facts["frame.id"] == decided["frame_id"]


def test_an_emit_continues_its_callers_trace(client, trace_of):
    trace_id, span, traceparent = caller()
    (reply,) = client.emit("clerk", "consult", {}, traceparent=traceparent)
    trace = trace_of(reply.frame_id, "process witness", outside=[span])
    assert trace.one("process witness").trace_id == trace_id
    assert trace.path(trace.one("process witness")) == [*CLERK, *WITNESS]


def test_a_trace_that_its_caller_did_not_sample_has_no_spans(client, collector, trace_of):
    trace_id, _, traceparent = caller("00")
    run = client.run("team", {}, traceparent=traceparent)
    trace_of(client.run("single", {}).run_id, "process engine", "run single")
    assert [
        span for span in collector.spans if span.trace_id == trace_id or run.run_id in span.facts.values()
    ] == []


@pytest.mark.parametrize(
    ("n", "path", "service", "status"),
    [
        (2000, [*CLERK, *WITNESS], "witness", "ok"),
        (3000, CLERK, "router", "skipped"),
        (4000, [*CLERK[:2], *WITNESS], "router", "error"),
        (5000, [*CLERK[:2], *START, "run single", *CLERK], "clerk", "ok"),
    ],
    ids=["copy of a reply", "skip", "refused copy", "started run"],
)
def test_what_a_rule_does_hangs_under_the_frame_that_fired_it(client, trace_of, n, path, service, status):
    reply = client.emit("clerk", "bump", {"n": n, "text": "no number"})[0]
    trace = trace_of(reply.frame_id, *path)
    (span,) = [span for span in trace.spans if trace.path(span) == path]
    assert (span.service, span.facts["reply.status"], span.failed) == (service, status, status == "error")


def test_a_failed_run_is_whole_and_its_retry_adds_spans_of_its_own(client, trace_of):
    run = client.run("second-try", {})
    failed = trace_of(run.run_id, "process engine", "run second-try", "run listening")
    assert {span.name: span.facts["error.type"] for span in failed.spans if span.failed} == {
        "process clerk": "bad_input",
        "run second-try": "bad_input",
        "run listening": "cancelled",
    }

    client.retry(run.run_id)
    client.cancel(run.run_id)
    trace = trace_of(run.run_id, "retry", "cancel", "run second-try", "run second-try")
    assert [span.facts["error.type"] for span in trace.named("run second-try")] == ["bad_input", "cancelled"]


def test_a_step_that_is_never_answered_shows_as_an_error(client, trace_of):
    run = client.start("slow", {})
    open_task(client, run)
    client.cancel(run.run_id)
    trace = trace_of(run.run_id, "process engine", "run slow")
    assert trace.one("skill_failure").failed
    assert {"agent": "clerk", "error.type": "timeout"}.items() <= trace.one("skill_failure").facts.items()
    assert trace.one("guard_escalation").facts["reason"] == "retries_exhausted"


def test_model_and_tool_calls_follow_the_genai_conventions(office, trace_of):
    run = office.think()
    trace = trace_of(run.run_id, "process engine")

    def gen_ai(span):
        return {key.removeprefix("gen_ai."): v for key, v in span.facts.items() if key.startswith("gen_ai.")}

    first, second = map(gen_ai, trace.named("chat example-model"))
    assert first.pop("request.max_tokens") > 0
    assert first == {
        "operation.name": "chat",
        "provider.name": "openai",
        "request.model": "example-model",
        "response.id": "chatcmpl-1",
        "response.model": "served-model",
        "response.finish_reasons": ["tool_calls"],
        "usage.input_tokens": 100,
        "usage.output_tokens": 10,
        "usage.cache_read.input_tokens": 0,
        "conversation.id": run.run_id,
    }
    assert second["response.finish_reasons"] == ["stop"]
    tool = {"operation.name": "execute_tool", "tool.name": "bump", "conversation.id": run.run_id}
    assert gen_ai(trace.one("execute_tool bump")) == tool
    assert gen_ai(trace.one("process witness")) == {}


def test_no_prompt_payload_or_error_text_is_exported(office, client, collector, trace_of):
    trace_of(office.think().run_id, "process engine")
    for skill in ("blab", "crash"):
        trace_of(client.emit("clerk", skill, {"text": SECRET})[0].frame_id)
    assert SECRET.encode() not in b"".join(collector.bodies)


def test_a_log_line_has_the_ids_of_its_span(office, client, trace_of):
    _, span, traceparent = caller()
    run = client.run("consulting", {}, traceparent=traceparent)
    work = trace_of(run.run_id, "process engine", outside=[span]).one("process clerk")
    (line,) = [line for line in office.log("clerk") if line.get("run_id") == run.run_id]
    assert line.pop("timestamp").endswith("Z")
    assert line == {
        "event": "consulting",
        "level": "info",
        "service": "clerk",
        "about": "weather",
        "frame_id": work.facts["frame.id"],
        "context_id": run.run_id,
        "run_id": run.run_id,
        "trace_id": work.trace_id,
    }


def test_a_collector_that_never_answers_holds_up_no_run(client, collector):
    collector.awake.clear()
    try:
        before = len(collector.bodies)
        client.run("single", {})
        eventually(lambda: len(collector.bodies) >= before + 2)
        assert {client.run("team", {}, timeout=60).status for _ in range(10)} == {"COMPLETED"}
    finally:
        collector.awake.set()


def test_with_no_collector_the_tracing_library_is_not_loaded(office):
    code = """
import asyncio, sys
import hyperframes.engine.main, hyperframes.router.main
from hyperframes.sdk.node import Node
from hyperframes.sdk.settings import Settings

async def main():
    print(Node(Settings.of("router")).spans, "opentelemetry.sdk.trace" in sys.modules)

asyncio.run(main())
"""
    done = subprocess.run(
        [sys.executable, "-c", code], cwd=office.stack.project, capture_output=True, text=True
    )
    assert done.stdout == "None False\n", done.stderr


def test_the_share_of_traces_can_be_set():
    def spans(share):
        return Spans(Settings("router", {"OTEL_TRACES_SAMPLER_ARG": share}), Metrics(), Log("router"))

    quarter = spans("0.25")
    places = [tracing.place("ctx-" + ids.digest(str(n)), None) for n in range(2000)]
    assert 400 < sum(map(quarter.wanted, places)) < 600
    assert spans("0").wanted(tracing.place("", caller()[2]))
    for share in ("half", "2", "nan"):
        with pytest.raises(SetupError, match="from 0 to 1"):
            spans(share)


@pytest.mark.long
def test_the_main_job_is_one_whole_trace(client, trace_of, tmp_path):
    ledger = tmp_path / "spend.csv"
    ledger.write_text("date,vendor,amount\n2024-01-15,Acme,10.00\n2024-02-20,Bolt,20.00\n")
    run = client.run("campaign-report", {"currency": "GBP"}, files={"ledger": ledger})
    assert run.status == "COMPLETED"
    trace = trace_of(run.run_id, "process engine", "run campaign-report")
    assert {"finance-agent", "report-agent"} <= {span.service for span in trace.spans}
