"""Routing rules, as business people write them in `rules/*.yaml`. They shape messages and never grant access."""

import re
from collections.abc import Callable, Iterable
from functools import cached_property
from typing import Annotated, Any, Literal, Self
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from pydantic import Field, StringConstraints, field_validator, model_validator

from hyperframes.protocol.contracts import Name, SkillName, Version
from hyperframes.protocol.documents import Document, ProjectError, Section, suggestion
from hyperframes.protocol.expressions import Condition, Path
from hyperframes.protocol.frames import moment
from hyperframes.protocol.templates import Template
from hyperframes.protocol.wire import Header, User

FIELDS = {
    "user": ("id", "roles", "role"),
    "frame": ("frame_id", "kind", "sender", "receiver", "skill", "version", "context_id"),
    "anchor": ("timestamp", "date", "hour", "weekday"),
}
ROOTS = frozenset({"input", "metadata", *FIELDS})
WEEKDAYS = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday")

_FIELD = re.compile(r"\{\{\s*+([.$][^{}]*+)\}\}")
_SLOT = re.compile(r"slot\d+tols")

Key = Annotated[str, StringConstraints(min_length=1, max_length=64)]


def _known_paths(paths: Iterable[Path]) -> None:
    """A misspelt path finds nothing, so its rule would never fire and nobody would notice."""
    for path in paths:
        root, fields = path.root, FIELDS.get(path.root)
        if root not in ROOTS:
            raise ValueError(f"a rule has no $.{root}; write $.input.{root} for a field of the payload")
        if fields and len(path.steps) > 1 and path.steps[1] not in fields:
            raise ValueError(
                f"a rule has no $.{root}.{path.steps[1]}; {suggestion(str(path.steps[1]), fields)}"
            )


def _rewritten(value: Any, rewrite: Callable[[str], str]) -> Any:
    if isinstance(value, dict):
        if any(rewrite(key) != key for key in value):
            raise ValueError("a field's name is plain text; put the path in its value")
        return {key: _rewritten(member, rewrite) for key, member in value.items()}
    if isinstance(value, list):
        return [_rewritten(member, rewrite) for member in value]
    return rewrite(value) if isinstance(value, str) else value


def _template(source: Any, rewrite: Callable[[str], str]) -> Template:
    template = Template(_rewritten(source, rewrite))
    _known_paths(template.paths)
    return template


def _placeholder(field: str) -> str:
    return "${" + (field if field.startswith("$") else "input" + field.rstrip().rstrip(".")) + "}"


class _Mapped(Section):
    payload_mapping: dict[str, Any] | None = None
    """Field by field, a path such as `$.input.n` or a constant. Without it the payload goes as it is."""

    @cached_property
    def mapping(self) -> Template:
        source = "$.input" if self.payload_mapping is None else self.payload_mapping
        return _template(source, lambda text: _placeholder(text) if text.startswith("$.") else text)

    @model_validator(mode="after")
    def _compiles(self) -> Self:
        _ = self.mapping
        return self


class RouteToAgent(_Mapped):
    type: Literal["route_to_agent"]
    agent: Name
    skill: SkillName | None = None


class StartWorkflow(_Mapped):
    type: Literal["start_workflow"]
    workflow: str


class SetMetadata(Section):
    type: Literal["set_metadata"]
    key: Key
    value: bool | int | float | Annotated[str, StringConstraints(max_length=256)] | None


class TransformPayload(Section):
    type: Literal["transform_payload"]
    template: str | dict[str, Any]
    version: Version | None = None
    """The contract version that the result follows, if not the original's."""

    @cached_property
    def mapping(self) -> Template:
        """The text is parsed here, before any value is in it, which is why values can never become syntax."""
        if isinstance(self.template, dict):
            return _template(self.template, lambda text: _FIELD.sub(lambda m: _placeholder(m[1]), text))
        fields: dict[str, str] = {}

        def slot(match: re.Match[str]) -> str:
            fields[name := f"slot{len(fields)}tols"] = _placeholder(match[1])
            return name

        text = _FIELD.sub(slot, self.template)
        if "{{" in text or len(_SLOT.findall(text)) != len(fields):
            raise ValueError("a template has only fields, written as {{ .pdf_url }} or {{ $.user.role }}")
        try:
            shape = Document("template.json", text.encode()).data
        except ProjectError as error:
            message = f"the template is not JSON, at its line {error.problems[0].line}"
            raise ValueError(f"{message}; check its quotes, commas and brackets") from error
        return _template(shape, lambda text: _SLOT.sub(lambda m: fields.get(m[0], m[0]), text))

    @model_validator(mode="after")
    def _compiles(self) -> Self:
        _ = self.mapping
        return self


class Skip(Section):
    type: Literal["skip"]
    reason: Annotated[str, StringConstraints(max_length=256)] = ""


class Reject(Section):
    type: Literal["reject"]
    reason: Annotated[str, StringConstraints(max_length=1000)] = ""


Action = Annotated[
    RouteToAgent | StartWorkflow | SetMetadata | TransformPayload | Skip | Reject, Field(discriminator="type")
]


def mapping_of(action: Action) -> Template | None:
    """What makes the payload of an action's new frame, if it makes one."""
    return action.mapping if isinstance(action, _Mapped | TransformPayload) else None


class Match(Section):
    receiver: Name | None = None
    skill: SkillName | None = None
    sender: Name | None = None
    kind: Literal["request", "reply"] | None = None
    """By default requests, and with a `sender` that sender's replies as well."""

    def covers(self, kind: str, sender: str, receiver: str, skill: str) -> bool:
        return (
            (kind == self.kind if self.kind else kind == "request" or self.sender is not None)
            and self.sender in (None, sender)
            and self.receiver in (None, receiver)
            and self.skill in (None, skill)
        )


class Rule(Section):
    rule_id: Key
    description: str = ""
    enabled: bool = True
    match: Match = Match()
    timezone: str = "UTC"
    """Where `$.anchor.weekday`, `.hour` and `.date` are reckoned."""
    condition: str | None = None
    actions: Annotated[list[Action], Field(max_length=16)] = []

    @field_validator("condition")
    @classmethod
    def _condition_compiles(cls, source: str | None) -> str | None:
        if source is not None:
            _known_paths(Condition(source).paths)
        return source

    @field_validator("timezone")
    @classmethod
    def _zone_exists(cls, name: str) -> str:
        try:
            if name != "UTC":
                ZoneInfo(name)
        except ZoneInfoNotFoundError, ValueError, OSError:
            raise ValueError(f"{name!r} is not a time zone; write one such as Europe/London") from None
        return name

    @model_validator(mode="after")
    def _can_act(self) -> Self:
        if self.enabled and not self.actions:
            raise ValueError("add `actions`, or set `enabled: false`")
        if self.match.kind == "reply" and any(isinstance(a, Skip | TransformPayload) for a in self.actions):
            raise ValueError("a reply cannot be skipped or transformed; match the request instead")
        return self

    @cached_property
    def test(self) -> Condition | None:
        return None if self.condition is None else Condition(self.condition)


class RuleScope:
    """What `$` holds in a rule. Only what a rule reads is built."""

    __slots__ = ("header", "metadata", "payload", "timezone", "user")

    def __init__(self, header: Header, payload: Any, user: User, metadata: dict[str, Any]) -> None:
        self.header, self.payload, self.user, self.metadata = header, payload, user, metadata
        self.timezone = "UTC"

    def get(self, name: str, default: Any, /) -> Any:
        if name == "input":
            return self.payload
        if name == "metadata":
            return self.metadata
        if name == "user":
            return {"id": self.user.id, "roles": list(self.user.roles), "role": self.user.role}
        if name == "frame":
            return {field: getattr(self.header, field) for field in FIELDS["frame"]}
        if name == "anchor":
            utc = moment(self.header.anchor)
            local = utc if self.timezone == "UTC" else utc.astimezone(ZoneInfo(self.timezone))
            return {
                "timestamp": utc.isoformat(),
                "date": local.date().isoformat(),
                "hour": local.hour,
                "weekday": WEEKDAYS[local.weekday()],
            }
        return default


def fires(rule: Rule, scope: RuleScope) -> bool:
    scope.timezone = rule.timezone
    return rule.test is None or rule.test.holds(scope)
