"""Schemathesis sends the gateway requests made from its own OpenAPI page, valid and not."""

import re
from collections import Counter
from secrets import token_hex

import pytest
import requests
import schemathesis
from hypothesis import HealthCheck, Phase, given, seed, settings
from hypothesis import strategies as st
from schemathesis import GenerationMode
from schemathesis.checks import not_a_server_error
from schemathesis.specs.openapi.checks import (
    content_type_conformance,
    response_schema_conformance,
    status_code_conformance,
)

from tests.integration.gateway.office import open_task, start

CHECKS = [not_a_server_error, status_code_conformance, content_type_conformance, response_schema_conformance]
ENDLESS = "/v1/events"
BUMP = {"receiver": "counter-agent", "skill": "bump", "payload": {"n": 1}}
LONG = [pytest.mark.long, pytest.mark.timeout(1800)]


def things_that_exist(client):
    """By the name of a parameter or field. Made-up names alone would stop every request at a 404."""
    ended, waiting = start(client, "chain5", {"n": 0}, wait=30)["run_id"], start(client, "approve")["run_id"]
    frame_id = client.post("/v1/frames", json=BUMP).json()["frame_id"]
    return ended, {
        "run_id": [waiting, ended],
        "subject": [ended, frame_id],
        "context_id": [ended],
        "frame_id": [frame_id],
        "confirm_id": [open_task(client, start(client, "approve")["run_id"])["confirmId"]],
        "artifact_id": [client.post("/v1/artifacts?name=a.txt", content=b"a").json()["artifact_id"]],
        "workflow": ["chain5", "approve"],
        "receiver": ["counter-agent"],
        "skill": ["bump"],
        "operation": ["DELEGATE", "REJECT"],
    }


@pytest.mark.parametrize(
    ("role", "examples"),
    [("admin", 4), pytest.param("admin", 150, marks=LONG), pytest.param("analyst", 40, marks=LONG)],
)
def test_no_request_gets_a_server_error_or_an_answer_that_is_not_described(person, role, examples):
    client, statuses = person(token_hex(4), role), Counter()
    ended, real = things_that_exist(client)
    schema = schemathesis.openapi.from_dict(client.get("/openapi.json").json())

    def send(case, pick):
        for fields in (case.path_parameters, case.query, case.body):
            for name in real.keys() & fields if pick and isinstance(fields, dict) else ():
                fields[name] = real[name][pick % len(real[name])]
        if case.path.endswith("/events") and pick:
            case.path_parameters["run_id"] = ended
        if re.fullmatch(r"[\d.e+]+", str((case.query or {}).get("wait"))):
            case.query["wait"] = 0.01
        response = case.call(base_url=str(client.base_url), session=session, timeout=40)
        statuses[response.status_code] += 1
        # MCP has errors of its own form.
        case.validate_response(response, checks=[not_a_server_error] if case.path == "/mcp" else CHECKS)

    with requests.Session() as session:
        session.trust_env = False
        session.headers["Authorization"] = client.headers["Authorization"]
        for operation in (found.ok() for found in schema.exclude(path=ENDLESS).get_all_operations()):
            cases = st.one_of(operation.as_strategy(generation_mode=mode) for mode in GenerationMode)
            bounded = settings(
                max_examples=examples, phases=[Phase.generate], suppress_health_check=list(HealthCheck)
            )
            seed(examples)(bounded(given(cases, st.sampled_from([1, 2, 3, 0]))(send)))()
    assert statuses.keys() >= {200, 400, 404}
    assert statuses[200] > statuses.total() / 5
