"""The committed bytes, against today's code. The expected codes are literals in tests/vectors.py."""

import json

import jsonschema_rs
import pytest

from hyperframes.protocol import calls, frames, wire
from hyperframes.protocol.errors import RejectedError
from hyperframes.protocol.keys import Keyring
from tests import vectors
from tests.desk import Desk
from tests.projects import REPO


def committed(name):
    return json.loads((REPO / "protocol" / name).read_text())


def cases(found):
    return pytest.mark.parametrize("case", found, ids=[case["name"] for case in found])


def code_of(check):
    try:
        check()
    except RejectedError as error:
        return error.code
    return None


KEYRING = Keyring.parse(json.dumps(committed("vectors/keys.json")["trust"]).encode())
SUBMISSIONS = committed("vectors/submissions.json")


@cases(SUBMISSIONS["cases"])
def test_router_gives_the_code(case):
    desk = Desk({"agents.yaml": SUBMISSIONS["agents_yaml"]})
    desk.now = case["now"]
    [frame] = wire.SUBMISSIONS.decode(bytes.fromhex(case["message"])).frames
    assert code_of(lambda: desk.submit(frame)) == case["code"]


@cases(committed("vectors/records.json"))
def test_receiver_gives_the_code(case):
    [record] = wire.RECORDS.decode(bytes.fromhex(case["message"])).frames
    assert code_of(lambda: frames.verify(record, KEYRING)) == case["code"]
    if case["code"] is None:
        assert frames.verify_fully(record, KEYRING).payload() == case["payload"]
        assert jsonschema_rs.is_valid(committed("schemas/header.json"), json.loads(record.header))
        assert jsonschema_rs.is_valid(committed("schemas/seal.json"), json.loads(record.seal))


@cases(committed("vectors/calls.json"))
def test_service_gives_the_code(case):
    data = bytes.fromhex(case["message"])
    assert code_of(lambda: calls.verify_call(data, KEYRING, to=case["to"], now=case["now"])) == case["code"]


def test_committed_vectors_and_schemas_are_what_the_code_makes():
    stale = [path.name for path, text in vectors.files().items() if path.read_text() != text]
    assert not stale, "if the change is deliberate, run `python -m tests.vectors`"


def test_spec_names_every_refusal_in_the_vectors():
    spec = (REPO / "protocol" / "SPEC.md").read_text()
    assert not {
        case["code"] for case in SUBMISSIONS["cases"] if case["code"] and f"`{case['code']}`" not in spec
    }
