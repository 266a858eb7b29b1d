"""Checking workflows against each other and against the contracts."""

import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any, Literal, NamedTuple

from pydantic.alias_generators import to_camel

from hyperframes.protocol.contracts import Schemas, Team
from hyperframes.protocol.documents import Location, suggestion
from hyperframes.protocol.errors import RejectedError
from hyperframes.protocol.expressions import Path
from hyperframes.protocol.schemas import JsonSchema, Validator, misfits
from hyperframes.protocol.templates import Template
from hyperframes.protocol.workflow_models import LLM_AGENT
from hyperframes.protocol.workflow_outline import Outline, Place, inline_scene
from hyperframes.protocol.workflows import END, ForEach, Human, LlmAgent, Subprocess, Task, Workflow

RESERVED = frozenset({"input", "user", "item", "itemIndex", "routed", "feedback", "error"})

_OTHER_SPELLING = re.compile(r"(?:\$\.|\{\{ ?\.?)(([\w-]{1,64})(?:[.\[][\w.\[\]-]{1,200})?)(?: ?\}\})?")
_SOME_SLOT = datetime(2030, 1, 1, tzinfo=UTC)
_JSON_TYPES = {bool: "boolean", int: "integer", float: "number", str: "string", type(None): "null"}


class Finding(NamedTuple):
    workflow: str
    location: Location
    message: str
    severity: Literal["error", "mismatch", "warning"] = "error"
    """An error cannot run. A mismatch can, but a step will be refused: it fails `check` and not a load."""


def check_workflows(workflows: Mapping[str, Workflow], team: Team) -> list[Finding]:
    outlines = [Outline(workflow) for workflow in workflows.values()]
    injected: dict[str | None, set[str]] = {}
    checks = [_Check(outline.workflow.id, outline, workflows, team) for outline in outlines]
    for check in checks:  # Grows as scenes that are written in place are found.
        for place in check.outline.places:
            if not isinstance(task := place.activity, Task):
                continue
            if scene := inline_scene(task, workflows):
                inner = Outline(scene, (*place.location, "activitysSet"))
                checks.append(_Check(check.file, inner, workflows, team))
                checks[-1].names |= set(task.scene_group_context_injection)
            else:
                injected.setdefault(task.scene_group_id, set()).update(task.scene_group_context_injection)
    for check in checks[: len(outlines)]:
        check.names |= injected.get(check.file, set())
    return [finding for check in checks for finding in check.findings()]


class _Check:
    def __init__(self, file: str, outline: Outline, workflows: Mapping[str, Workflow], team: Team) -> None:
        self.file, self.outline, self.workflows, self.team = file, outline, workflows, team
        self.aliases = {place.activity.save_as for place in outline.places} - {None}
        self.names = {*RESERVED, *map(str, self.aliases)}

    def findings(self) -> Iterator[Finding]:
        for place in self.outline.places:
            for key, message in (
                *self._naming(place),
                *self._routes(place),
                *self._callees(place),
                *self._idle(place),
            ):
                yield Finding(self.file, (*place.location, key), f"{place.activity.id}: {message}")
            for message in self._misfits(place):
                at = (*place.location, "input")
                yield Finding(
                    self.file, at, f"{place.activity.id}: {message}; change the mapping", "mismatch"
                )
            yield from self._unknown(list(_all_paths(place)), place, place.location)
            for name, template in place.templates.items():
                yield from self._unread(template.source, (*place.location, to_camel(name)))
            routes = place.activity.next
            if any(route.test is None for route in routes[:-1]):
                message = f"{place.activity.id}: a route with no condition is always taken; put it last"
                yield Finding(self.file, (*place.location, "next"), message, "warning")
        workflow = self.outline.workflow
        if self.outline.output:
            yield from self._unknown(list(self.outline.output.paths), None, ("output",))
            yield from self._unread(workflow.output, ("output",))
        for key, people in (("escalateTo", workflow.escalate_to), ("signallers", workflow.signallers)):
            yield from self._unknown(list(people.mapping.paths) if people else [], None, (key,))
        yield from self._inputs(workflow)

    def _inputs(self, workflow: Workflow) -> Iterator[Finding]:
        """The inputs that the workflow itself supplies: its defaults, and those of its schedules."""
        schema = workflow.input_schema or {}
        if defaults := workflow.input_defaults():
            # The rest of the schema is about a whole input, which the defaults alone are not.
            partial: dict[str, Any] = {
                key: schema[key]
                for key in ("$schema", "$id", "$defs", "definitions", "properties")
                if key in schema
            }
            with suppress(ValueError):  # A property refers to a part that was left out.
                if wrong := Validator(partial).violations(defaults):
                    message = f"a default breaks the inputSchema ({wrong}); correct it"
                    yield Finding(self.file, ("inputSchema",), message, "mismatch")
        labels = [schedule.id or str(index + 1) for index, schedule in enumerate(workflow.schedules)]
        for index, schedule in enumerate(workflow.schedules):
            if labels[index] in labels[:index]:
                yield Finding(self.file, ("schedules", index), "another schedule has this id; rename one")
            if wrong := Validator(schema).violations(schedule.input_for(_SOME_SLOT, schema)):
                yield Finding(self.file, ("schedules", index), f"its input breaks the inputSchema: {wrong}")

    def _idle(self, place: Place) -> Iterator[tuple[str, str]]:
        if isinstance(task := place.activity, Task):
            runs_skills = not task.activitys_set and task.scene_group_id not in self.workflows
            for key, remedy in task.idle_settings(runs_skills=runs_skills):
                yield key, f"`{key}` would have no effect here; {remedy}"

    def _unread(self, source: Any, at: Location) -> Iterator[Finding]:
        """Text that was meant to read a value, in the spelling of a condition or of a rule's template."""
        if isinstance(source, dict | list):
            for key, member in source.items() if isinstance(source, dict) else enumerate(source):
                yield from self._unread(member, (*at, key))
        found = _OTHER_SPELLING.fullmatch(source) if isinstance(source, str) else None
        if found and (found[2] in self.names or found[2] in self.outline.by_id):
            message = f"{source!r} is taken as text; to read the value, write ${{{found[1]}}}"
            yield Finding(self.file, at, message, "warning")

    def _naming(self, place: Place) -> Iterator[tuple[str, str]]:
        activity = place.activity
        if self.outline.by_id[activity.id] is not place:
            yield "id", "another activity has this id; rename one"
        for key, name in (("id", activity.id), ("saveAs", activity.save_as)):
            if name in RESERVED or name == END:
                yield key, f"{name!r} has a meaning of its own; choose another name"
        if activity.save_as in self.outline.by_id:
            yield "saveAs", f"{activity.save_as!r} is an activity's id; choose another name"

    def _routes(self, place: Place) -> Iterator[tuple[str, str]]:
        activity = place.activity
        named = [("next", route.to, route.type) for route in activity.next]
        named += [("onError", route.to, route.type) for route in activity.on_error]
        named += [("defaultFlow", activity.default_flow or END, None)]
        named += [
            ("targets", name, None) for name in (activity.targets if isinstance(activity, Human) else ())
        ]
        for key, name, direction in named:
            if name == END and key != "targets":
                continue
            if not (target := self.outline.by_id.get(name)):
                yield (
                    key,
                    f"there is no activity {name!r}; {suggestion(name, {*self.outline.by_id, END} - {name})}",
                )
            elif not place.way_to(target):
                yield key, f"{name!r} is inside another block; go to the block itself"
            elif direction and (direction == "FORWARD") != (target.order > place.order):
                yield key, f"the route to {name!r} is not {direction}; remove its type"

    def _callees(self, place: Place) -> Iterator[tuple[str, str]]:
        activity = place.activity
        key, called = "", None
        if isinstance(activity, Subprocess):
            key, called = "workflow", activity.workflow
        elif isinstance(activity, Task) and not (activity.activitys_set or activity.skills):
            key, called = "sceneGroupId", activity.scene_group_id
        if called and called not in self.workflows:
            yield key, f"there is no workflow {called!r}; {suggestion(called, self.workflows)}"
        try:
            if isinstance(activity, Task):
                self._contracts(activity)
            for tool in activity.tools if isinstance(activity, LlmAgent) else ():
                if self.team.resolve_skill(tool.skill).agent == LLM_AGENT:
                    yield "tools", f"a model may not call {LLM_AGENT} itself; remove {tool.skill}"
        except RejectedError as error:
            yield "skill", error.message

    def _contracts(self, task: Task) -> list[Schemas]:
        contracts = [self.team.resolve_skill(name).contract for name in task.skill_names()]
        return [contract.at(task.version or contract.version) for contract in contracts]

    def _known_contracts(self, place: Place | None) -> list[Schemas]:
        if not place or not isinstance(place.activity, Task) or place.activity.task_mode == "SCENE_GROUP":
            return []
        try:
            return self._contracts(place.activity)
        except RejectedError:
            return []

    def _misfits(self, place: Place) -> Iterator[str]:
        activity = place.activity
        if isinstance(activity, Subprocess) and (child := self.workflows.get(activity.workflow)):
            for wrong in misfits(self._schema_of(activity.input), child.input_schema or {}):
                yield f"its input cannot satisfy {child.id}: {wrong}"
        if isinstance(activity, Task):
            given = self._schema_of(activity.input)
            for name, contract in zip(activity.skill_names(), self._known_contracts(place), strict=False):
                for wrong in misfits(given, contract.input_schema):
                    yield f"its input cannot satisfy {name}: {wrong}"
                given = _optimistic(contract.output_schema)

    def _schema_of(self, source: Any) -> JsonSchema:
        """What is known of the values that a mapping gives."""
        if isinstance(source, dict):
            fields = {name: self._schema_of(value) for name, value in source.items()}
            return {"type": "object", "properties": fields, "required": list(fields)}
        if isinstance(source, list):
            return {"type": "array"}
        if not (paths := Template(source).paths):
            whole = isinstance(source, float) and source.is_integer()
            return {"type": "integer" if whole else _JSON_TYPES.get(type(source)), "enum": [source]}
        if len(paths) > 1 or not (source.startswith("${") and source.endswith("}")):
            return {"type": "string"}
        return self._schema_at(paths[0])

    def _schema_at(self, path: Path) -> JsonSchema:
        contracts = self._known_contracts(self.outline.by_id.get(path.root))
        schema: Any = contracts[-1].output_schema if contracts else {}
        if path.root == "input":
            schema = self.outline.workflow.input_schema or {}
        for step in path.steps[1:]:
            inner = schema.get("items") if isinstance(step, int) else schema.get("properties", {}).get(step)
            schema = inner if isinstance(inner, dict) else {}
        return _optimistic(schema) if path.plain else {}

    def _unknown(self, paths: list[Path], place: Place | None, at: Location) -> Iterator[Finding]:
        around = list(place.lineage()) if place else []
        for root in dict.fromkeys(path.root for path in paths if path.root not in self.names):
            if not (source := self.outline.by_id.get(root)):
                remedy = suggestion(root, [*self.names, *self.outline.by_id])
                yield Finding(self.file, at, f"nothing here is called {root!r}; {remedy}", "warning")
                continue
            loops = [p for p in list(source.lineage())[1:] if isinstance(p.activity, ForEach)]
            if loops and loops[0] not in around:
                message = f"{root!r} stays inside its for-each; read {loops[0].activity.id!r} instead"
                yield Finding(self.file, at, message, "warning")


def _all_paths(place: Place) -> Iterator[Path]:
    activity = place.activity
    yield from place.paths()
    for route in (*activity.next, *activity.on_error):
        yield from route.test.paths if route.test else ()
    people = [activity.assignee, activity.escalate_to] if isinstance(activity, Human) else []
    if isinstance(activity, LlmAgent):
        people = [activity.assignee, *(tool.assignee for tool in activity.tools)]
    for assignee in filter(None, people):
        yield from assignee.mapping.paths


def _optimistic(schema: JsonSchema) -> JsonSchema:
    """An optional or null field is no misfit: a run that lacks it goes to the skill's error_handling."""
    kind = schema.get("type")
    if not isinstance(kind, str):
        return {}
    if kind != "object" or not schema.get("properties"):
        return {"type": kind}
    fields = {name: _optimistic(s) if isinstance(s, dict) else {} for name, s in schema["properties"].items()}
    return {"type": kind, "properties": fields, "required": list(fields)}
