"""The settings that workflows and their activities are made of."""

import re
from datetime import UTC, datetime, timedelta
from functools import cached_property
from typing import Annotated, Any, ClassVar, Literal, Self
from zoneinfo import ZoneInfo

from pydantic import (
    AfterValidator,
    BeforeValidator,
    ConfigDict,
    Field,
    GetCoreSchemaHandler,
    GetJsonSchemaHandler,
    model_validator,
)
from pydantic.alias_generators import to_camel
from pydantic_core.core_schema import CoreSchema, no_info_before_validator_function

from hyperframes.protocol.contracts import Role
from hyperframes.protocol.documents import Section
from hyperframes.protocol.durations import Duration, parse_duration
from hyperframes.protocol.expressions import Condition
from hyperframes.protocol.schemas import JsonSchema
from hyperframes.protocol.templates import Template

SCHEDULED_TIME = "scheduled_time"
_ID = r"^[\w-]{1,64}$"


def _condition(source: str) -> str:
    Condition(source)
    return source


def _template(source: Any) -> Any:
    Template(source)
    return source


def _duration_or_template(source: Any) -> Any:
    if not isinstance(source, str) or not Template(source).paths:
        parse_duration(source)
    return source


def _id(source: Any) -> Any:
    if isinstance(source, str) and not re.fullmatch(_ID, source):
        raise ValueError(f"{source[:80]!r} will not do; use 1 to 64 letters, digits, - and _")
    return source


def _listed(value: Any) -> Any:
    return value if isinstance(value, list) else [value]


def _bindings_as_list(value: Any) -> Any:
    if isinstance(value, dict):
        return [
            {"layer": layer, **(source if isinstance(source, dict) else {"sourceRef": source})}
            for layer, source in value.items()
        ]
    return value


class _OneOrMore:
    """Marks a list of which a single member may be written bare."""

    def __get_pydantic_core_schema__(self, source: Any, handler: GetCoreSchemaHandler) -> CoreSchema:
        return no_info_before_validator_function(_listed, handler(source))

    def __get_pydantic_json_schema__(self, core: CoreSchema, handler: GetJsonSchemaHandler) -> dict[str, Any]:
        many = handler(core)
        return {"anyOf": [many, many["items"]]}


OneOrMore = _OneOrMore()
Id = Annotated[str, Field(pattern=_ID), BeforeValidator(_id)]
Label = Annotated[str, Field(min_length=1, max_length=200)]
Count = Annotated[int, Field(ge=1, le=10**12)]
SendBacks = Annotated[int, Field(ge=0, le=10**9)]
Test = Annotated[str, AfterValidator(_condition)]
Mapping = Annotated[Any, AfterValidator(_template)]
Span = Annotated[str | float, BeforeValidator(_duration_or_template)]
"""A duration, or a `${...}` that gives one."""


class Part(Section):
    model_config = ConfigDict(alias_generator=to_camel, serialize_by_alias=True)
    shorthand: ClassVar[str | None] = None
    """The field that a bare string stands for."""

    @model_validator(mode="before")
    @classmethod
    def _from_text(cls, data: Any) -> Any:
        return {cls.shorthand: data} if cls.shorthand and isinstance(data, str) else data

    @classmethod
    def __get_pydantic_json_schema__(cls, core: CoreSchema, handler: GetJsonSchemaHandler) -> dict[str, Any]:
        schema = handler(core)
        if cls.shorthand:
            handler.resolve_ref_schema(schema)["type"] = ["object", "string"]
        return schema


class Route(Part):
    shorthand = "to"

    to: Id
    condition: Test | None = None
    type: Literal["FORWARD", "BACKWARD", "LOOP"] | None = None
    """A route to an earlier activity is a send-back, and limited as such, unless it is a LOOP."""

    @cached_property
    def test(self) -> Condition | None:
        return Condition(self.condition) if self.condition else None


class ErrorRoute(Route):
    code: Annotated[list[Label], OneOrMore] = []
    """The error codes that it takes. By default all."""


class Assignee(Part):
    shorthand = "user"

    user: Annotated[list[Annotated[Label, AfterValidator(_template)]], OneOrMore] = []
    role: Annotated[list[Annotated[Label, AfterValidator(_template)]], OneOrMore] = []

    @cached_property
    def mapping(self) -> Template:
        return Template({"user": self.user, "role": self.role})


class RetryPolicy(Part):
    max_attempts: Annotated[int, Field(ge=1, le=1000)] = 3
    backoff: Duration = timedelta(milliseconds=500)
    multiplier: Annotated[float, Field(ge=1, le=100)] = 2
    max_backoff: Duration = timedelta(minutes=5)


class Guards(Part):
    """Each counts over a run and all its children."""

    max_backward_count: SendBacks = 3
    max_global_backward_count: SendBacks | None = None
    """By default 20, or twice the largest maxBackwardCount if that is more."""
    max_steps: Count = 100_000
    max_depth: Annotated[int, Field(ge=1, le=100)] = 16
    max_duration: Duration | None = None
    max_tokens: Count = 2_000_000
    max_cost: Annotated[float, Field(gt=0, le=10**12)] = 20
    max_model_calls: Count = 1000
    max_age: Duration = timedelta(days=30)


class WaitConfig(Part):
    events: Annotated[list[Label], Field(min_length=1, max_length=32), OneOrMore]
    correlation: Annotated[dict[str, Any], AfterValidator(_template)] = {}
    """Fields of the event's body, and the values that they must have."""
    timeout: Span = "1d"
    merge_strategy: Literal["ANY", "ALL"] = "ANY"


class Answer(Part):
    """What a HUMAN activity takes for an answer in a scene that handles people's steps by itself."""

    shorthand = "operation"

    operation: Literal["CONFIRM", "REJECT"] = "CONFIRM"
    comment: str | None = None
    data: Mapping = None


class SkillOffer(Part):
    shorthand = "skillId"

    skill_id: Label
    priority: int = 0


class KnowledgeBinding(Part):
    binding_id: Label | None = None
    layer: Label = "KNOWLEDGE"
    scope_keys: list[Label] = []
    source_ref: str


Knowledge = Annotated[
    list[KnowledgeBinding],
    BeforeValidator(_bindings_as_list, json_schema_input_type=list[KnowledgeBinding] | dict[str, Any]),
]


class LlmConfig(Part):
    provider: Label = "openai"
    model: Label | None = None
    temperature: Annotated[float, Field(ge=0, le=2)] | None = None
    max_tokens: Count | None = None


class Schedule(Part):
    id: Id | None = None
    cron: str
    timezone: str = "UTC"
    input: Mapping = {}
    user: Label
    """Whom the run acts for, and who hears if it fails."""
    roles: Annotated[list[Role], Field(max_length=32), OneOrMore] = []
    notify: Label | None = None
    """The channel that hears of a failure. Without one, the user gets a task."""

    @model_validator(mode="after")
    def _is_a_timetable(self) -> Self:
        from cronsim import CronSim, CronSimError

        try:
            CronSim(self.cron, datetime(2000, 1, 1, tzinfo=UTC))
        except CronSimError as error:
            raise ValueError(f"cron: {error}; write minute, hour, day, month, weekday: 0 8 * * MON") from None
        try:
            ZoneInfo(self.timezone)
        except LookupError, ValueError, OSError:
            raise ValueError(
                f"no time zone is called {self.timezone!r}; write one like Europe/Paris"
            ) from None
        if unknown := Template(self.input).roots - {SCHEDULED_TIME}:
            raise ValueError(f"its input cannot read {min(unknown)!r}; there is only ${{{SCHEDULED_TIME}}}")
        return self

    def input_for(self, slot: datetime, schema: JsonSchema | None) -> Any:
        """The input of one slot's run. It is told the slot if it asks, or if the schema has a place for that."""
        time = {SCHEDULED_TIME: slot.isoformat()}
        given = Template(self.input).render(time)
        declared = SCHEDULED_TIME in (schema or {}).get("properties", ())
        return time | given if declared and isinstance(given, dict) else given
