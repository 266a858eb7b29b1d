"""Reading a team from `agents.yaml`, laid over the built-in agents' contracts."""

from collections.abc import Mapping
from datetime import timedelta
from typing import Any

from pydantic import field_validator

from hyperframes.protocol import names
from hyperframes.protocol.contracts import AgentContract, Name, SenderContract, Team
from hyperframes.protocol.documents import (
    MAX_PROBLEMS,
    Document,
    Location,
    Problem,
    ProjectError,
    Section,
    suggestion,
)
from hyperframes.protocol.errors import RejectedError
from hyperframes.protocol.schemas import misfits

Files = Mapping[str, bytes]
"""A project's files by their path in it. The built-in ones come first, under `BUILT_IN`."""

BUILT_IN = "<built-in>/"
AGENTS_FILE = "agents.yaml"
DEBUGGING = ".hyperframes/debugging/"
"""Holds a file named after each agent that `hyperframes serve --debug` is running."""


class _AgentsFile(Section):
    agents: dict[Name, dict[str, Any]] = {}
    senders: dict[Name, SenderContract] = {}

    @field_validator("agents", "senders", mode="before")
    @classmethod
    def _empty_is_none_at_all(cls, value: Any) -> Any:
        return value or {}


class DocumentedTeam(Team):
    """A team that knows where each member is declared."""

    def __init__(
        self, agents: dict[str, AgentContract], senders: dict[str, SenderContract], homes: dict[str, Document]
    ) -> None:
        super().__init__(agents, senders)
        self.homes = homes

    def problem(self, member: str, at: Location, message: str, *, warning: bool = False) -> Problem:
        section = "agents" if member in self.agents else "senders"
        return self.homes[member].problem((section, member, *at), f"{member}: {message}", warning=warning)


def load_team(files: Files, *, only: str | None = None) -> DocumentedTeam:
    """Every contract, checked against the others, or `only` one."""
    declared: dict[str, dict[str, Any]] = {}
    senders: dict[str, SenderContract] = {}
    homes: dict[str, Document] = {}
    problems: list[Problem] = []
    for path, content in files.items():
        built_in = path.startswith(f"{BUILT_IN}agents/") and (only is None or only.encode() in content)
        if built_in or path == AGENTS_FILE:
            document = Document(path, content)
            parsed = document.parse(_AgentsFile, {} if document.data is None else document.data)
            declared |= {name: _laid_over(declared.get(name), raw) for name, raw in parsed.agents.items()}
            senders |= parsed.senders
            homes |= dict.fromkeys((*parsed.agents, *parsed.senders), document)
    agents: dict[str, AgentContract] = {}
    for name, raw in declared.items():
        try:
            if only in (None, name) and len(problems) < MAX_PROBLEMS:
                contract = homes[name].parse(AgentContract, raw, ("agents", name))
                agents[name] = _under_debugger(contract) if DEBUGGING + name in files else contract
        except ProjectError as error:
            problems += error.problems
    team = DocumentedTeam(agents, senders, homes)
    if problems := problems or ([] if only else _cross_check(team)):
        raise ProjectError(problems)
    return team


def _laid_over(built_in: dict[str, Any] | None, own: dict[str, Any]) -> dict[str, Any]:
    """With its own `run`, an entry replaces the built-in agent. Without, it changes only what it names."""
    if built_in is None or "run" in own:
        return own
    skills = own.get("skills", {})
    if isinstance(skills, dict) and all(isinstance(skill, dict) for skill in skills.values()):
        base = built_in["skills"]
        skills = base | {name: base.get(name, {}) | skill for name, skill in skills.items()}
    return built_in | own | {"skills": skills}


def _under_debugger(contract: AgentContract) -> AgentContract:
    skills = {name: skill.model_copy(update={"cache": None}) for name, skill in contract.skills.items()}
    changes = {"debugging": True, "standby": None, "timeout": timedelta(days=1), "skills": skills}
    return contract.model_copy(update=changes)


def _cross_check(team: DocumentedTeam) -> list[Problem]:
    problems = [
        team.problem(name, (), "this name is taken by the platform or by another member; choose another")
        for name in (*team.agents, *team.senders)
        if name in names.RESERVED or (name in team.agents and name in team.senders)
    ]
    callers = {*team.agents, *team.senders, names.ENGINE, names.GATEWAY}
    for name, agent in team.agents.items():
        for index, caller in enumerate(agent.callers or ()):
            if caller not in callers:
                message = f"there is no caller {caller!r}; {suggestion(caller, callers)}"
                problems.append(team.problem(name, ("callers", index), message))
        if agent.standby and (wrong := _unfit_standby(team, name, agent.standby)):
            problems.append(team.problem(name, ("standby",), wrong))
    for name, sender in team.senders.items():
        for index, skill in enumerate(sender.skills):
            try:
                team.resolve_skill(skill)
            except RejectedError as error:
                problems.append(team.problem(name, ("skills", index), error.message))
    return problems


def _unfit_standby(team: Team, name: str, standby: str) -> str | None:
    if standby == name or standby not in team.agents:
        return f"the standby must be another agent; {suggestion(standby, team.agents.keys() - {name})}"
    main, spare = team.agents[name].skills, team.agents[standby].skills
    if not main.keys() & spare.keys():
        return f"{standby} has none of this agent's skills; give it a skill of the same name"
    for skill in main.keys() & spare.keys():
        ours, theirs = main[skill], spare[skill]
        wrong = misfits(ours.input_schema, theirs.input_schema) + misfits(
            theirs.output_schema, ours.output_schema
        )
        if wrong:
            return f"{standby}.{skill} cannot stand in ({wrong[0]}); give both the same schemas"
    return None
