"""`hyperframes drill` passes on a sound project, and fails where a defence is gone."""

import json

import pytest

from tests.projects import cli, example_project, write_project


def verdicts(result):
    return {test["name"]: test["passed"] for test in json.loads(result.stdout)["tests"]}


def test_it_passes_and_leaves_the_project_alone(tmp_path):
    project = example_project(tmp_path)
    before = sorted(project.rglob("*"))
    result = cli(project, "drill", "--json")
    assert verdicts(result) == {"fallback": True, "forgery": True, "isolation": True}, result.stdout
    assert result.returncode == 0
    assert sorted(project.rglob("*")) == before


@pytest.mark.long
def test_it_fails_with_the_remedy_where_finance_has_no_fallback(tmp_path):
    write_project(tmp_path, {"agents.yaml": "agents: {finance-agent: {skills: {analyse: {cache: null}}}}"})
    result = cli(tmp_path, "drill")
    assert [line.split()[0] for line in result.stdout.splitlines()] == ["FAIL", "PASS", "PASS"]
    assert (result.returncode, "cache: 24h" in result.stdout) == (1, True)


BROKEN_SERVICES = """
from hyperframes.agents.report import agent
from hyperframes.memory.entries import Entries
from hyperframes.protocol import ids
from hyperframes.protocol.storage import Entry

ids.belongs_to = lambda *_: True
Entries._scoped = staticmethod(lambda call: (call.args(Entry), True))
real = agent.Occasion
agent.Occasion = lambda **facts: real(**facts | {"cached_at": None})
"""


@pytest.mark.long
def test_each_test_fails_on_a_platform_that_lacks_its_defence(tmp_path, monkeypatch):
    monkeypatch.setenv(
        "PYTHONPATH", str(write_project(tmp_path / "site", {"sitecustomize.py": BROKEN_SERVICES}))
    )
    result = cli(example_project(tmp_path / "project"), "drill", "--json", timeout=170)
    fallback, forgery, isolation = (test["detail"] for test in json.loads(result.stdout)["tests"])
    assert (result.returncode, set(verdicts(result).values())) == (1, {False})
    assert "does not say that it is cached" in fallback
    assert "bad_frame_id" in forgery
    assert "was allowed" in isolation
