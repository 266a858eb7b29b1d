"""TASK: one skill, several in a row, or a scene group."""

from typing import Any, cast

from hyperframes.engine.core import calls, flow, questions
from hyperframes.engine.core.machine import ActivityError, Kind, Machine
from hyperframes.engine.core.scope import ROUTED, Scope, encode, lineage
from hyperframes.engine.core.state import Token, Value
from hyperframes.engine.kinds.children import start_scene
from hyperframes.protocol.contracts import Schemas, Skill
from hyperframes.protocol.errors import RejectedError
from hyperframes.protocol.expressions import MISSING, Path
from hyperframes.protocol.schemas import misfits
from hyperframes.protocol.workflow_outline import Place
from hyperframes.protocol.workflows import Task


class TaskKind(Kind):
    def enter(self, m: Machine, token: Token, place: Place) -> None:
        task = cast(Task, place.activity)
        if task.task_mode == "SCENE_GROUP":
            return start_scene(m, token, place, task)
        step = token.memo.get("step", 0)
        if step > token.memo.get("counted", 0):
            if trip := calls.another_step(m, token):
                return questions.trip_guard(m, token, trip)
            token.memo["counted"] = step
        skill = calls.find_skill(m, task.skill or task.skills[step].skill_id)
        scope = Scope(m, token)
        missing: list[Path] = []
        if step:
            scope.read.append(m.kept(token)["previous"])
            data = scope.read[0].data
        else:
            template = place.templates.get("input")
            data = template.render(scope, missing) if template else {}
            m.tree.drop_value(token.scopes[0], ROUTED + task.id)
        if missing or data is None or (type(data) is dict and None in data.values()):
            data, gaps = _without_gaps(data, _schemas(skill, task), {} if step else task.input)
            if gaps:
                return self._without_input(m, token, place, skill, gaps, missing)
        timeout_ms = Scope(m, token).span_ms(place, "timeout") if task.timeout else None
        return calls.call(
            m,
            token,
            skill,
            encode(data),
            scope,
            step=step,
            version=task.version,
            timeout_ms=timeout_ms,
            retry=task.retry,
        )

    def resolved(self, m: Machine, token: Token, place: Place, value: Value) -> None:
        step = token.memo.get("step", 0) + 1
        if step >= len(cast(Task, place.activity).skills):
            return flow.finish(m, token, value)
        m.keep(token, "previous", value)
        token.memo["step"] = step
        m.emit("skill_completed", token, {"step": step, "frame_id": value.cites[0].link.frame_id})
        return m.later(token, self.enter, place)

    def joined(self, m: Machine, token: Token, place: Place, slot: str, value: Value) -> None:
        flow.finish(m, token, value)

    def _without_input(
        self, m: Machine, token: Token, place: Place, skill: Skill, gaps: list[str], missing: list[Path]
    ) -> None:
        handling = _schemas(skill, cast(Task, place.activity)).error_handling
        name = f"{skill.agent}.{skill.name}"
        if handling.on_missing_input != "fallback_value":
            sources = " or ".join(path.source for path in missing) or "the step before"
            message = f"{name} needs {', '.join(gaps)}, and nothing came from {sources}"
            raise ActivityError(
                "missing_input", message, bad_input=any(path.root == "input" for path in missing)
            )
        facts = {"agent": skill.agent, "skill": skill.name, "fallback": "value", "reason": "missing_input"}
        m.emit("fallback_triggered", token, facts)
        about = f"{m.origin.id} {m.instance(token)} {token.memo.get('step', 0)}"
        m.note("fallback_triggered", about, lineage(m, token), facts)
        self.resolved(
            m, token, place, Value(encode(handling.fallback_value), lineage(m, token), {"fallback": True})
        )


def _schemas(skill: Skill, task: Task) -> Schemas:
    try:
        return skill.contract.at(task.version or skill.contract.version)
    except RejectedError as error:
        raise ActivityError(error.code, error.message) from error


def _without_gaps(data: Any, schemas: Schemas, mapping: Any) -> tuple[Any, list[str]]:
    """The input less the nulls that the skill did not ask for, and the required fields that it then lacks."""
    schema = schemas.input_schema
    if data is MISSING or (data is None and misfits({"type": "null"}, schema)):
        return data, ["its input"]
    if not isinstance(data, dict) or not isinstance(mapping, dict):
        return data, []
    unwanted = {
        name
        for name in mapping
        if data.get(name, MISSING) is None and misfits({"properties": {name: {"type": "null"}}}, schema)
    }
    kept = {name: value for name, value in data.items() if name not in unwanted}
    return kept, [name for name in schema.get("required", ()) if name in mapping and name not in kept]
