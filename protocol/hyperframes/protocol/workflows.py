"""The one definition of a workflow, for the loader, the engine, editors and the published JSON Schema.

Other spellings are normalised here, once. What can be checked only against other workflows and the
contracts is in `workflow_checks`.
"""

from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime, timedelta
from typing import Annotated, Any, ClassVar, Literal, Self, get_args

from pydantic import BeforeValidator, Field, model_validator

from hyperframes.protocol.contracts import Schema, Version
from hyperframes.protocol.documents import suggestion
from hyperframes.protocol.templates import Template
from hyperframes.protocol.workflow_models import ASK_PERSON, RECALL, HarnessRole, Tool
from hyperframes.protocol.workflow_parts import (
    Answer,
    Assignee,
    ErrorRoute,
    Guards,
    Id,
    Knowledge,
    Label,
    LlmConfig,
    Mapping,
    OneOrMore,
    Part,
    RetryPolicy,
    Route,
    Schedule,
    SendBacks,
    SkillOffer,
    Span,
    Test,
    WaitConfig,
)

END = "END"
HUMAN_TIMEOUT = timedelta(seconds=180)
_SCENE_SETTINGS = (
    "output",
    "scene_group_context_injection",
    "llm_config_inherit",
    "sg_human_strategy",
    "sg_knowledge_bindings",
    "sg_llm_config",
)

Block = Annotated[list["Activity"], Field(max_length=10_000)]
Operation = Literal["CONFIRM", "REJECT", "BACKWARD", "SPECIAL_FORWARD", "DELEGATE"]


class BaseActivity(Part):
    mappings: ClassVar[tuple[str, ...]] = ()
    """The fields that are templates."""

    id: Id
    type: str
    name: Label | None = None
    description: str = ""
    when: Test | None = None
    """Unless this holds, the activity is skipped."""
    save_as: Id | None = None
    """A second name for the result, which several activities may share."""
    next: Annotated[list[Route], OneOrMore] = []
    default_flow: Id | None = None
    on_error: Annotated[list[ErrorRoute], OneOrMore] = []
    max_backward_count: SendBacks | None = None
    layout: dict[str, Any] = {}
    """For editors. The engine does not read it."""
    config: dict[str, Any] = {}
    """Any setting may be written in here instead. Loading moves it to the top level."""

    @model_validator(mode="before")
    @classmethod
    def _config_is_the_top_level(cls, data: Any) -> Any:
        if isinstance(data, dict) and isinstance(data.get("config"), dict):
            if "config" in data["config"]:
                raise ValueError("`config` holds another `config`; move the inner one's settings up")
            return data["config"] | {key: value for key, value in data.items() if key != "config"}
        return data

    def blocks(self) -> dict[str, list[Activity]]:
        """The sequences nested in this activity that share its run."""
        return {}


class Task(BaseActivity):
    """One skill, several in a row (SKILLS), or a self-governing nested flow (SCENE_GROUP)."""

    mappings = ("input", "timeout", "scene_group_context_injection")

    type: Literal["TASK"]
    task_mode: Literal["SKILL", "SKILLS", "SCENE_GROUP"] = "SKILL"
    skill: Label | None = None
    skills: list[SkillOffer] = []
    version: Version | None = None
    input: Mapping = "${input}"
    timeout: Span | None = None
    retry: RetryPolicy | None = None
    scene_group_id: Id | None = None
    scene_group_context_injection: Annotated[dict[Id, Mapping], Field(max_length=256)] = {}
    activitys_set: Block = []
    output: Mapping = None
    """The result of a scene written as activitysSet. By default its last activity's."""
    llm_config_inherit: Literal["PROCESS", "SCENE_GROUP"] = "PROCESS"
    sg_human_strategy: Literal["AUTO_HANDLE", "SCENE_DRIVE", "CRITICAL_PAUSE"] = "SCENE_DRIVE"
    sg_knowledge_bindings: Knowledge = []
    sg_llm_config: LlmConfig | None = None

    @model_validator(mode="after")
    def _fits_its_mode(self) -> Self:
        scenic = bool(self.scene_group_id or self.activitys_set)
        if "task_mode" not in self.model_fields_set and (scenic or self.skills):
            self.task_mode = "SCENE_GROUP" if scenic else "SKILLS"
        if bool(self.skill) != (self.task_mode == "SKILL"):
            raise ValueError("give a TASK either a `skill`, or taskMode SKILLS or SCENE_GROUP")
        if self.task_mode == "SKILLS" and not self.skills:
            raise ValueError("taskMode SKILLS needs `skills`, a list")
        if self.task_mode == "SCENE_GROUP" and not (scenic or self.skills):
            raise ValueError("a scene group needs a sceneGroupId, an activitysSet or skills")
        if self.task_mode != "SCENE_GROUP" and (scenic or (self.skill and self.skills)):
            raise ValueError(f"taskMode {self.task_mode} would ignore some of these settings; remove them")
        self.skills.sort(key=lambda offer: offer.priority)
        return self

    def idle_settings(self, *, runs_skills: bool) -> Iterator[tuple[str, str]]:
        """Each setting that it was given and that would do nothing, with the remedy."""
        if self.task_mode != "SCENE_GROUP":
            remedies = dict.fromkeys(_SCENE_SETTINGS, "it is for scene groups, so remove it")
        else:
            remedies = {
                "input": "use sceneGroupContextInjection",
                "version": "set it on the scene's own steps",
            }
            if not runs_skills:
                remedies |= dict.fromkeys(("timeout", "retry"), remedies["version"])
            if not runs_skills and not self.activitys_set:
                remedies["output"] = f"set it in the workflow {self.scene_group_id}"
        for name, remedy in remedies.items():
            if getattr(self, name) != (field := Task.model_fields[name]).default:
                yield field.alias or name, remedy

    def skill_names(self) -> list[str]:
        return [self.skill] if self.skill else [offer.skill_id for offer in self.skills]


class Subprocess(BaseActivity):
    mappings = ("input",)

    type: Literal["SUBPROCESS"]
    workflow: Id
    input: Mapping = "${input}"


class Parallel(BaseActivity):
    type: Literal["PARALLEL"]
    branches: Annotated[dict[Id, Block], Field(min_length=1, max_length=1000)]

    def blocks(self) -> dict[str, list[Activity]]:
        return self.branches


class ForEach(BaseActivity):
    mappings = ("items",)

    type: Literal["FOR_EACH"]
    items: Mapping
    activities: Annotated[Block, Field(min_length=1)]
    concurrency: Annotated[int, Field(ge=1, le=1000)] = 64
    fail_fast: bool = True
    """If false, an item's failure waits until the other items have finished."""

    @model_validator(mode="after")
    def _can_be_a_list(self) -> Self:
        if not isinstance(self.items, list) and not (
            isinstance(self.items, str) and Template(self.items).paths
        ):
            raise ValueError("`items` is not a list; write one, or read one as in ${input.items}")
        return self

    def blocks(self) -> dict[str, list[Activity]]:
        return {"": self.activities}


class Human(BaseActivity):
    mappings = ("show", "title", "timeout", "notify")

    type: Literal["HUMAN"]
    human_mode: Operation = "CONFIRM"
    available_operations: list[Operation] = []
    """By default CONFIRM, REJECT and the humanMode."""
    assignee: Assignee | None = None
    """By default the requester."""
    not_requester: bool = False
    title: Mapping = None
    show: Mapping = None
    form: Schema | None = None
    targets: list[Id] = []
    """If given, BACKWARD and SPECIAL_FORWARD may name only these."""
    timeout: Span | None = None
    on_timeout: Literal["ESCALATE", "CONFIRM", "REJECT"] = "ESCALATE"
    escalate_to: Assignee | None = None
    auto_handle: Answer | None = None
    notify: Mapping = None
    """The channel, or channels, that hear of a new task."""

    def operations(self) -> list[str]:
        return list(dict.fromkeys(self.available_operations or ["CONFIRM", "REJECT", self.human_mode]))


class AgentEvent(BaseActivity):
    type: Literal["AGENT_EVENT"]
    wait_config: WaitConfig


class Timer(BaseActivity):
    mappings = ("duration", "until")

    type: Literal["TIMER"]
    duration: Span | None = None
    until: Mapping = None
    """An ISO 8601 time with its offset."""

    @model_validator(mode="after")
    def _has_one_end(self) -> Self:
        if (self.duration is None) == (self.until is None):
            raise ValueError("give a TIMER either a `duration` or an `until`")
        if self.until is not None and not Template(self.until).paths and not zoned_time(self.until):
            raise ValueError("write `until` with its offset, as in 2030-01-31T09:00:00+01:00")
        return self


def zoned_time(value: Any) -> datetime | None:
    """The time that a TIMER's `until` names, if it names one."""
    with suppress(TypeError, ValueError):
        if (time := datetime.fromisoformat(value)).tzinfo and time.year < 9000:
            return time
    return None


class Choice(BaseActivity):
    """Does nothing but follow its routes."""

    type: Literal["CHOICE"]


class Set(BaseActivity):
    """Its result is its `value`."""

    mappings = ("value",)

    type: Literal["SET"]
    value: Mapping


class Fail(BaseActivity):
    mappings = ("code", "message")

    type: Literal["FAIL"]
    code: Mapping = "failed"
    message: Mapping


class LlmAgent(BaseActivity):
    """A model works on a prompt with skills as its tools. In a HARNESS, several roles do so in turn."""

    mappings = ("prompt", "detail")

    type: Literal["LLM_AGENT"]
    prompt: Mapping
    instructions: str = ""
    """Never a template, so that providers can cache it from run to run."""
    tools: Annotated[list[Tool], Field(max_length=126)] = []
    output_schema: Schema | None = None
    """Without it the result is the model's text."""
    llm_config: LlmConfig | None = None
    knowledge_bindings: Knowledge = []
    context_level: Literal["standard", "deepDesign"] = "standard"
    history_rounds: Annotated[int, Field(ge=1, le=1000)] | None = None
    """In place of the level's 3 or 10."""
    detail: Mapping = None
    """Data that only the level deepDesign loads."""
    ask_person: bool = False
    assignee: Assignee | None = None
    """Who answers the model's questions and confirms its tool calls. By default the requester."""
    recall: bool = False
    plan: bool = False
    max_repairs: Annotated[int, Field(ge=0, le=100)] = 3
    """How many unusable replies in a row go back to the model."""
    retry: RetryPolicy | None = None
    llm_mode: Literal["FC_LOOP", "HARNESS"] = "FC_LOOP"
    roles: Annotated[list[HarnessRole], Field(min_length=2, max_length=16)] = Field(
        default_factory=lambda: [HarnessRole(name="architect"), HarnessRole(name="reviewer")]
    )
    """The first proposes, and all vote."""
    consensus_threshold: Annotated[float, Field(gt=0, le=1)] = 0.85
    max_rounds: Annotated[int, Field(ge=1, le=100)] = 3

    @model_validator(mode="before")
    @classmethod
    def _harness_config_is_the_top_level(cls, data: Any) -> Any:
        data = cls._config_is_the_top_level(data)  # type: ignore[operator]
        if isinstance(data, dict) and isinstance(data.get("harnessConfig"), dict):
            return data["harnessConfig"] | {k: v for k, v in data.items() if k != "harnessConfig"}
        return data

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        if not self.prompt:
            raise ValueError("the prompt is empty; say what the model is to do")
        if self.llm_mode != "HARNESS" and self.model_fields_set & {
            "roles",
            "consensus_threshold",
            "max_rounds",
        }:
            raise ValueError("roles, consensusThreshold and maxRounds need `llmMode: HARNESS`; add it")
        if len({role.name for role in self.roles}) < len(self.roles):
            raise ValueError("two roles have the same name; rename one")
        taken = {ASK_PERSON, RECALL}
        for tool in self.tools:
            if tool.function in taken:
                raise ValueError(f"the tool name {tool.function!r} is taken; write {{skill: ..., name: ...}}")
            taken.add(tool.function)
        return self


_AnyActivity = (
    Task | Subprocess | Parallel | ForEach | Human | AgentEvent | Timer | Choice | Set | Fail | LlmAgent
)
_TYPES = [get_args(model.__annotations__["type"])[0] for model in get_args(_AnyActivity)]


def _typed(data: Any) -> Any:
    if isinstance(data, dict) and data.get("type") not in _TYPES:
        found = str(data.get("type") or "")[:80]
        cause = f"{found!r} is not a type of activity" if found else "an activity needs a `type`"
        raise ValueError(f"{cause}; {suggestion(found.upper(), _TYPES)}")
    return data


Activity = Annotated[_AnyActivity, Field(discriminator="type"), BeforeValidator(_typed)]


class Workflow(Part):
    id: Id
    name: Label | None = None
    description: str = ""
    input_schema: Schema | None = None
    """Its top-level defaults are filled in when a run starts."""
    activities: Annotated[Block, Field(min_length=1)]
    output: Mapping = None
    """By default the last activity's result."""
    guards: Guards = Field(default_factory=Guards)
    escalate_to: Assignee | None = None
    """Who decides when a guard trips or a task is overdue. By default any admin."""
    signallers: Assignee | None = None
    """Who may send its runs outside events, besides the requester and admins."""
    schedules: list[Schedule] = []
    llm_config: LlmConfig | None = None
    knowledge_bindings: Knowledge = []
    layout: dict[str, Any] = {}
    editor_schema: str | None = Field(default=None, alias="$schema")

    def input_defaults(self) -> dict[str, Any]:
        properties = (self.input_schema or {}).get("properties", {})
        return {
            name: rule["default"]
            for name, rule in properties.items()
            if isinstance(rule, dict) and "default" in rule
        }
