"""The contracts of `agents.yaml`: what each agent answers for, what it takes and gives, and who may ask."""

import re
from datetime import timedelta
from functools import cached_property
from typing import Annotated, Any, Literal, NamedTuple, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    StringConstraints,
    field_validator,
    model_validator,
)

from hyperframes.protocol import names
from hyperframes.protocol.documents import Section, suggestion
from hyperframes.protocol.durations import Duration, milliseconds
from hyperframes.protocol.errors import RejectedError
from hyperframes.protocol.expressions import MISSING, Condition
from hyperframes.protocol.schemas import JsonSchema, Validator
from hyperframes.protocol.wire import User

MCP_BRIDGE = "hyperframes.sdk.mcp_bridge:Bridge"
"""The `run` of an agent that is an MCP server."""

_BUILT_IN_CODE = "hyperframes.agents."
_PERIOD_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86_400}


def _valid_schema(schema: JsonSchema) -> JsonSchema:
    Validator(schema)
    return schema


def _version_text(value: object) -> object:
    text = str(value) if type(value) in (int, float) else value
    return f"{text}.0" if isinstance(text, str) and text.isdecimal() else text


def _named(pattern: str, remedy: str) -> AfterValidator:
    def check(name: str) -> str:
        if not re.fullmatch(pattern, name):
            raise ValueError(f"{name!r} will not do; {remedy}")
        return name

    return AfterValidator(check)


Name = Annotated[str, _named(names.NAME_PATTERN, "use up to 63 lower-case letters, digits, - and _")]
SkillName = Annotated[str, _named(names.SKILL_PATTERN, "use up to 64 letters, digits, - and _")]
Role = Annotated[str, StringConstraints(min_length=1, max_length=64)]
Version = Annotated[
    str, BeforeValidator(_version_text), _named(r"[0-9]{1,6}\.[0-9]{1,6}", 'write a version as "1.2"')
]
Schema = Annotated[JsonSchema, AfterValidator(_valid_schema)]
Rate = Annotated[str, _named(r"[1-9]\d{0,8}/[smhd]", "write a rate as 100/s, 20/m, 500/h or 1000/d")]


def rate_limit(rate: str) -> tuple[int, int]:
    """A rate as (frames, seconds)."""
    count, period = rate.split("/")
    return int(count), _PERIOD_SECONDS[period]


class ErrorHandling(Section):
    """What stands in for the result when input from upstream is missing."""

    on_missing_input: Literal["fallback_value", "structured_error"]
    fallback_value: Any = None

    @property
    def has_fallback(self) -> bool:
        return "fallback_value" in self.model_fields_set

    @model_validator(mode="after")
    def _fallback_is_given(self) -> Self:
        if self.on_missing_input == "fallback_value" and not self.has_fallback:
            raise ValueError("on_missing_input is fallback_value, so add the fallback_value")
        return self


class Requirement(Section):
    """A condition on a request's metadata."""

    condition: str
    reason: str = ""
    otherwise: Literal["refuse", "fallback"] = "refuse"

    @model_validator(mode="before")
    @classmethod
    def _from_text(cls, data: Any) -> Any:
        return {"condition": data} if isinstance(data, str) else data

    @field_validator("condition")
    @classmethod
    def _reads_metadata(cls, source: str) -> str:
        source = source if "$" in source else f"$.metadata.{source.strip()}"
        if Condition(source).roots != {"metadata"}:
            raise ValueError("a requirement reads only metadata, as in $.metadata.data_quality_score >= 0.85")
        return source

    @cached_property
    def test(self) -> Condition:
        return Condition(self.condition)


class Schemas(Section):
    """One version of a skill."""

    input_schema: Schema
    output_schema: Schema

    @field_validator("output_schema")
    @classmethod
    def _says_what_to_do_without_input(cls, schema: JsonSchema) -> JsonSchema:
        if not isinstance(schema.get("error_handling"), dict):
            raise ValueError(
                "say what happens when input is missing: add `error_handling: {on_missing_input: "
                "structured_error}`, or `{on_missing_input: fallback_value, fallback_value: ...}`"
            )
        handling = ErrorHandling.model_validate(schema["error_handling"])
        if handling.has_fallback and (wrong := Validator(schema).violations(handling.fallback_value)):
            raise ValueError(f"the fallback_value breaks this schema ({wrong}); correct it")
        return schema

    @cached_property
    def error_handling(self) -> ErrorHandling:
        return ErrorHandling.model_validate(self.output_schema["error_handling"])

    @cached_property
    def input(self) -> Validator:
        return Validator(self.input_schema)

    @cached_property
    def output(self) -> Validator:
        return Validator(self.output_schema)


class SkillContract(Schemas):
    description: str = ""
    version: Version = "1.0"
    versions: dict[Version, Schemas] = {}
    """Other versions that are accepted while senders move."""
    retired: list[Version] = []
    requires: list[Requirement] = []
    cache: Duration | None = None
    """How old a result may be and still stand in when the agent is down."""

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        listed = [self.version, *self.versions, *self.retired]
        if twice := {version for version in listed if listed.count(version) > 1}:
            raise ValueError(f"version {min(twice)} is listed twice among version, versions and retired")
        falls_back = any(requirement.otherwise == "fallback" for requirement in self.requires)
        accepted: list[Schemas] = [self, *self.versions.values()]
        if falls_back and not all(schemas.error_handling.has_fallback for schemas in accepted):
            raise ValueError(
                "a requirement says `otherwise: fallback`, so give error_handling a fallback_value"
            )
        return self

    def at(self, version: str) -> Schemas:
        if version == self.version:
            return self
        if version in self.versions:
            return self.versions[version]
        accepted = ", ".join(sorted([self.version, *self.versions]))
        if version in self.retired:
            raise RejectedError(f"version {version} is retired; send {accepted}", code="retired_version")
        raise RejectedError(f"there is no version {version}; send {accepted}", code="unknown_version")


class Identity(Section):
    """Given only by a party that makes its own keys, with `hyperframes keys new`."""

    public_key: Annotated[str, _named(r"[0-9a-f]{64}", "give the Ed25519 key as 64 hex digits")] | None = None
    bus_key: Annotated[str, _named(r"U[A-Z2-7]{55}", "give a NATS user's public nkey")] | None = None
    rate: Rate | None = None


class McpServer(Section):
    """Where an agent's skills are the tools of an MCP server: a `command` for stdio, or a `url`."""

    command: str | list[str] | None = None
    url: Annotated[str, _named(r"(https?://|\$)\S+", "give an address such as https://HOST/mcp")] | None = (
        None
    )
    headers: dict[str, str] = {}
    """These and the `url` may hold ${VARIABLES} of the environment."""
    tools: list[str] | None = None
    """The tools that `contracts sync` writes contracts for. By default all."""

    @model_validator(mode="after")
    def _is_one_or_the_other(self) -> Self:
        if bool(self.command) == bool(self.url) or (self.command and self.headers):
            raise ValueError("give either a `command`, or a `url` and perhaps `headers`")
        return self


class AgentContract(Identity):
    responsibility_scope: Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]
    skills: Annotated[dict[SkillName, SkillContract], Field(min_length=1)]
    run: Annotated[str, _named(r"[\w.]+:\w+", "name a module and its Agent, as in counter:agent")] | None = (
        None
    )
    """Without it, the agent is started by someone else."""
    mcp: McpServer | None = None
    python: str | None = None
    env: dict[str, str] = {}
    default_model: Annotated[str, _named(r"[\w-]+/.+", "write provider/model")] | None = None
    """For llm-agent: the model of activities that name none."""
    callers: list[Name] | None = None
    """By default the engine, the gateway, and the senders that list one of its skills."""
    roles: list[Role] | None = None
    """The user roles that it works for. By default all; an admin always."""
    permissions: tuple[Role, ...] = ()
    timeout: Duration = timedelta(minutes=30)
    concurrency: Annotated[int, Field(ge=1, le=10_000)] = 256
    max_backlog: Annotated[int, Field(ge=1)] = 10_000
    """With more tasks than this waiting, new emits and runs that need the agent are told to try later."""
    standby: Name | None = None
    debug_mode: bool = False
    debugging: bool = False
    """Set while `hyperframes serve --debug` runs this agent: nothing may time it out or fall back."""

    @model_validator(mode="after")
    def _bridges_to_mcp(self) -> Self:
        if self.mcp:
            if self.run not in (None, MCP_BRIDGE):
                raise ValueError("give either `run` or `mcp`")
            self.run = MCP_BRIDGE
        return self

    @cached_property
    def timeout_ms(self) -> int:
        return milliseconds(timedelta(days=1) if self.debugging else self.timeout)


class SenderContract(Identity):
    """A service that is no agent, and starts contexts of its own."""

    description: str = ""
    skills: list[str] = []
    workflows: list[str] = []
    roles: tuple[Role, ...] = ()


class Skill(NamedTuple):
    agent: str
    name: str
    agent_contract: AgentContract
    contract: SkillContract

    def check_input(self, payload: Any, version: str) -> None:
        self._check(self._at(version).input, payload, f"input schema {version}")

    def check_output(self, payload: Any, version: str) -> None:
        # A task that was handed out before its version was retired may still be answered.
        schemas = self.contract.versions.get(version, self.contract)
        if version not in self.contract.retired:
            self._check(schemas.output, payload, f"output schema {version}")

    def must_fall_back(self, metadata: dict[str, Any]) -> Requirement | None:
        """Raises for an unmet requirement, or returns it if it says to use the fallback value."""
        scope = {"metadata": metadata}
        unmet = [requirement for requirement in self.contract.requires if not requirement.test.holds(scope)]
        for requirement in unmet:
            if requirement.otherwise == "refuse":
                found = {path.steps[-1]: path.find(scope) for path in requirement.test.paths}
                has = ", ".join(f"no {k}" if v is MISSING else f"{k} = {v}" for k, v in found.items())
                needs = requirement.condition.replace("$.metadata.", "")
                message = (
                    f"{self.agent}.{self.name} requires {needs}, and this has {has}. {requirement.reason}"
                )
                raise RejectedError(message.strip(), code="requirement_not_met")
        return unmet[0] if unmet else None

    def _at(self, version: str) -> Schemas:
        try:
            return self.contract.at(version)
        except RejectedError as error:
            raise RejectedError(f"{self.agent}.{self.name}: {error.message}", code=error.code) from None

    def _check(self, validator: Validator, payload: Any, schema: str) -> None:
        if wrong := validator.violations(payload):
            message = f"the payload breaks {schema} of {self.agent}.{self.name}: {wrong}"
            raise RejectedError(message, code="protocol_violation")


class Team:
    """Everyone who may be on the bus besides the platform's own services."""

    def __init__(self, agents: dict[str, AgentContract], senders: dict[str, SenderContract]) -> None:
        self.agents = agents
        self.senders = senders
        self.skills = {
            (agent, name): Skill(agent, name, contract, skill)
            for agent, contract in agents.items()
            for name, skill in contract.skills.items()
        }
        self._by_name: dict[str, list[Skill]] = {}
        for skill in self.skills.values():
            self._by_name.setdefault(skill.name, []).append(skill)
            self._by_name[f"{skill.agent}.{skill.name}"] = [skill]
        self._standbys = {contract.standby for contract in agents.values()}

    def skill(self, agent: str, name: str) -> Skill:
        if found := self.skills.get((agent, name)):
            return found
        if agent not in self.agents:
            message = f"there is no agent {agent!r}; {suggestion(agent, self.agents)}"
            raise RejectedError(message, code="unknown_receiver")
        message = f"{agent} has no skill {name!r}; {suggestion(name, self.agents[agent].skills)}"
        raise RejectedError(message, code="unknown_skill")

    def resolve_skill(self, name: str) -> Skill:
        """By `agent.skill`, or by a bare name that only one agent has.

        Standbys do not count, and built-in agents give way, so that a new built-in skill breaks no project.
        """
        found = self._by_name.get(name, [])
        if len(found) > 1:
            found = [skill for skill in found if skill.agent not in self._standbys] or found
            found = [s for s in found if not (s.agent_contract.run or "").startswith(_BUILT_IN_CODE)] or found
        if len(found) == 1:
            return found[0]
        if found:
            choices = " or ".join(f"{skill.agent}.{name}" for skill in found)
            raise RejectedError(
                f"several agents have a skill {name!r}; write {choices}", code="ambiguous_skill"
            )
        raise RejectedError(
            f"there is no skill {name!r}; {suggestion(name, self._by_name)}", code="unknown_skill"
        )

    def declared_user(self, sender: str) -> User | None:
        """Whom a sender acts as when it starts a context. None for one that may not."""
        if sender == names.LOCAL:
            return User(names.LOCAL, ("admin",))
        if sender in names.SERVICES:
            return User(f"system:{sender}")
        return User(sender, self.senders[sender].roles) if sender in self.senders else None
