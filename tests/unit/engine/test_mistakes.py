"""A workflow file is either refused with its line, or runs to an end. It never crashes or hangs the engine."""

import json
import textwrap
from collections import Counter
from contextlib import suppress

import pytest

from hyperframes.engine.core.plans import Definition
from hyperframes.protocol.documents import ProjectError
from hyperframes.protocol.errors import RejectedError
from hyperframes.protocol.project import load_project
from hyperframes.protocol.schemas import Validator
from tests.unit.engine.mistakes import mistaken_project
from tests.unit.engine.rig import CONTRACTS, Rig, reply_to
from tests.unit.engine.test_simulation import for_each_seed

AGENTS = {"agents.yaml": f"agents:{textwrap.indent(CONTRACTS, '  ')}".encode()}


def outcome(seed):
    files, given = mistaken_project(seed)
    try:
        project = load_project(AGENTS | files)
    except ProjectError as error:
        assert all(problem.file in files and problem.line >= 1 for problem in error.problems)
        return "refused"
    name = next(name for name, file in project.workflow_files.items() if "main" in file)
    stored = Definition.parse(Definition(name, project.workflows).source)
    workflow = stored.plans[name].workflow
    assert workflow.model_dump() == project.workflows[name].model_dump(), "storing it changed it"
    if workflow.input_schema and Validator(workflow.input_schema).violations(given):
        return "bad input"
    rig = Rig(*json.loads(stored.source)["workflows"].values(), input=given)
    for _ in range(6):
        for _ in range(min(len(rig.outbox), 200)):
            rig.feed(reply_to(rig.outbox.pop(0), {"n": 1}))
        for task in rig.tasks[:1]:
            with suppress(RejectedError):
                rig.decide(task.available_operations[seed % len(task.available_operations)], task)
        assert rig.view.status == rig.status
        rig.wait("2m")
    return rig.wait("3650d").wait("3650d").status


@pytest.mark.parametrize(
    "seeds",
    [
        pytest.param(range(400), id="quick"),
        pytest.param(range(400, 20_000), id="long", marks=[pytest.mark.long, pytest.mark.timeout(1800)]),
    ],
)
def test_a_mistaken_workflow_is_refused_or_runs_to_an_end(seeds):
    outcomes = Counter()
    for_each_seed(seeds, lambda seed: outcomes.update([outcome(seed)]))
    assert outcomes.keys() - {"bad input", "TERMINATED"} == {"refused", "COMPLETED", "FAILED"}
    assert outcomes["refused"] < 0.9 * len(seeds)
