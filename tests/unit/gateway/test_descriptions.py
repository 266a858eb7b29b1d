"""The API's descriptions match the code that serves it."""

import json
import re
from importlib.resources import files

import jsonschema_rs
import msgspec
import pytest
from google.protobuf.descriptor_pb2 import FileDescriptorProto, FileDescriptorSet
from grpc_tools import protoc
from hypothesis import given
from hypothesis import strategies as st

from hyperframes.gateway import hyperframes_pb2 as pb
from hyperframes.gateway.app import all_endpoints
from hyperframes.gateway.grpc_messages import fields_of, message_of
from hyperframes.gateway.openapi import describe
from hyperframes.protocol import frames, runs
from tests.projects import REPO

json_values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | st.text(),
    lambda inner: st.lists(inner) | st.dictionaries(st.text(), inner),
    max_leaves=10,
)


def test_the_committed_stubs_are_those_of_the_proto_file(tmp_path):
    paths = f"-I{REPO / 'protocol'}", f"-I{files('grpc_tools') / '_proto'}"
    assert protoc.main(["protoc", *paths, f"-o{tmp_path / 'set'}", "hyperframes.proto"]) == 0
    [fresh] = FileDescriptorSet.FromString((tmp_path / "set").read_bytes()).file
    for message in fresh.message_type:
        # A descriptor set spells out each field's JSON name, and a stub leaves it to be derived.
        for field in (*message.field, *(f for nested in message.nested_type for f in nested.field)):
            field.ClearField("json_name")
    assert fresh == FileDescriptorProto.FromString(pb.DESCRIPTOR.serialized_pb), (
        "see docs/api.md to make them anew"
    )


@pytest.mark.parametrize(
    ("view", "message"),
    [
        (runs.RunView, pb.Run),
        (runs.RunError, pb.RunError),
        (runs.Waiting, pb.Waiting),
        (runs.TaskView, pb.Task),
        (frames.Frame, pb.Frame),
        (frames.FrameStep, pb.Step),
    ],
)
def test_grpc_has_every_field_that_http_has(view, message):
    assert set(view.__struct_fields__) <= set(message.DESCRIPTOR.fields_by_name)


@given(json_values)
def test_a_json_value_crosses_grpc_exactly_or_only_as_text(value):
    run = pb.Run.FromString(
        message_of(pb.Run, runs.RunView(run_id="r", status="COMPLETED", output=value)).SerializeToString()
    )
    assert json.loads(run.output_json) == value
    if run.HasField("output"):
        assert fields_of(pb.StartRequest(input=run.output)) == {"input": value}


def test_a_deep_value_still_makes_a_message_that_clients_can_parse():
    for depth in range(25, 64):
        value = json.loads('{"a":' * depth + "1" + "}" * depth)
        page = message_of(pb.Run, runs.RunView(run_id="r", status="COMPLETED", output=value))
        assert json.loads(pb.Run.FromString(page.SerializeToString()).output_json) == value


def test_openapi_describes_every_endpoint_with_schemas_that_hold():
    document = describe(all_endpoints())
    operations = [operation for methods in document["paths"].values() for operation in methods.values()]
    assert len({operation["operationId"] for operation in operations}) == len(all_endpoints())
    assert all(operation["summary"] for operation in operations)
    named = set(re.findall(r"#/components/schemas/([^\"]+)", json.dumps(document)))
    assert named <= document["components"]["schemas"].keys()
    answer = document["paths"]["/v1/runs"]["post"]["responses"]["200"]["content"]["application/json"]
    validator = jsonschema_rs.validator_for(answer["schema"] | {"components": document["components"]})
    assert validator.is_valid(
        msgspec.json.decode(msgspec.json.encode(runs.RunView(run_id="r", status="WAITING")))
    )
    assert not validator.is_valid({"run_id": "r", "status": "ASLEEP"})
