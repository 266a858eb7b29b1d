import json

import grpc
import pytest
from grpc_health.v1 import health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha import reflection_pb2, reflection_pb2_grpc

from hyperframes.gateway import hyperframes_pb2 as pb
from tests.integration.gateway.office import token_for

SERVICE = pb.DESCRIPTOR.services_by_name["Gateway"]


@pytest.fixture(scope="module")
def channel(stack):
    with grpc.insecure_channel(stack.status().grpc, [("grpc.enable_http_proxy", 0)]) as opened:
        grpc.channel_ready_future(opened).result(30)
        yield opened


@pytest.fixture
def call(stack, channel):
    usual = token_for(stack, "gus", "analyst")

    def calling(name, token=usual, **fields):
        method = SERVICE.methods_by_name[name]
        asked, answer = getattr(pb, method.input_type.name), getattr(pb, method.output_type.name)
        kind = channel.unary_stream if method.server_streaming else channel.unary_unary
        stub = kind(f"/{SERVICE.full_name}/{name}", asked.SerializeToString, answer.FromString)
        return stub(asked(**fields), metadata=[("authorization", f"Bearer {token}")], timeout=60)

    return calling


def failure(attempt):
    with pytest.raises(grpc.RpcError) as caught:
        attempt()
    return caught.value.code().name, dict(caught.value.trailing_metadata())["hyperframes-code"]


def test_a_run_is_started_watched_decided_and_signalled(call):
    run_id = call("Start", workflow="review", input={"struct_value": {"n": 0}}).run_id
    seen = []
    for event in call("Watch", run_id=run_id):
        seen.append(event)
        if event.type == "human_confirm":
            [task] = call("ListTasks", run_id=run_id).tasks
            assert (task.confirm_id, task.show.struct_value["n"]) == (event.data.struct_value["confirmId"], 2)
            [wait] = call("Get", run_id=run_id).waiting
            assert (wait.cause, wait.since.seconds > 0) == ("person", True)
            call("Decide", confirm_id=task.confirm_id, operation="CONFIRM", shown_hash=task.shown_hash)
        if event.type == "event_waiting":
            call("Signal", run_id=run_id, event="ci.finished", body_json='{"build": 7}')
    assert [event.id for event in seen] == list(range(1, len(seen) + 1))
    assert list(call("Watch", run_id=run_id, after=2)) == seen[2:]
    run = call("Get", run_id=run_id, wait_seconds=30)
    assert (run.status, json.loads(run.output_json)) == ("COMPLETED", {"n": 2, "build": 7})


def test_an_emit_keeps_large_integers_exact(call):
    sent = call("Emit", receiver="counter-agent", skill="bump", payload_json=json.dumps({"n": -(2**60)}))
    [reply] = call("GetReplies", frame_id=sent.frame_id).replies
    assert reply == sent.replies[0]
    assert (json.loads(reply.payload_json)["n"], reply.HasField("payload")) == (1 - 2**60, False)
    assert (reply.user.id, reply.provenance[-1].service) == ("gus", "counter-agent")


def test_a_run_is_cancelled(call):
    assert call("Cancel", run_id=call("Start", workflow="listen").run_id).status == "TERMINATED"


def test_errors_have_a_status_and_a_stable_code(stack, call):
    limited = token_for(stack, "gus", skills=("counter-agent.bump",))
    call("Start", workflow="listen", idempotency_key="one")
    assert (
        failure(lambda: call("Start", workflow="chain5", idempotency_key="one"))[1]
        == "idempotency_key_reused"
    )
    assert failure(lambda: call("Get", token="nonsense")) == ("UNAUTHENTICATED", "invalid_token")
    assert failure(lambda: call("Start", workflow="nonsense")) == ("INVALID_ARGUMENT", "unknown_workflow")
    assert failure(lambda: list(call("Watch", run_id="nonsense"))) == ("NOT_FOUND", "not_found")
    assert failure(lambda: call("Start", workflow="chain5", input_json="{")) == (
        "INVALID_ARGUMENT",
        "malformed_json",
    )
    assert failure(lambda: call("ListTasks", token=limited)) == ("PERMISSION_DENIED", "limited_token")


def test_health_is_open_and_reflection_needs_a_token(stack, channel):
    answer = health_pb2_grpc.HealthStub(channel).Check(health_pb2.HealthCheckRequest())
    assert answer.status == health_pb2.HealthCheckResponse.SERVING
    reflect = reflection_pb2_grpc.ServerReflectionStub(channel).ServerReflectionInfo
    asked = [reflection_pb2.ServerReflectionRequest(list_services="")]
    assert failure(lambda: list(reflect(iter(asked)))) == ("UNAUTHENTICATED", "no_token")
    [listing] = reflect(iter(asked), metadata=[("authorization", f"Bearer {token_for(stack, 'gus')}")])
    assert SERVICE.full_name in [service.name for service in listing.list_services_response.service]
