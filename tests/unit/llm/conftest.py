from pathlib import Path

import pytest

from hyperframes.protocol.contracts import Team
from hyperframes.protocol.team import load_team
from hyperframes.sdk.watch import read_files
from tests.unit.engine import rig


@pytest.fixture(scope="session")
def team_with_llm():
    built_in = load_team(read_files(Path(__file__).parent), only="llm-agent")
    return Team(rig.team().agents | built_in.agents, {})


@pytest.fixture(autouse=True)
def _rig_knows_the_llm_agent(team_with_llm, monkeypatch):
    monkeypatch.setattr(rig, "team", lambda: team_with_llm)
