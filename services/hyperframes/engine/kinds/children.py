"""Child runs: a SUBPROCESS, and a scene group, which sees only what is injected into it."""

from hyperframes.engine.core import flow, guards, lifecycle, questions
from hyperframes.engine.core.machine import ActivityError, Kind, Machine
from hyperframes.engine.core.scope import Scope, encode, merged_metadata
from hyperframes.engine.core.state import Run, Token, Value
from hyperframes.protocol.expressions import MISSING, Path
from hyperframes.protocol.workflow_outline import Place
from hyperframes.protocol.workflows import Task

_NOT_INJECTABLE = frozenset({"input", "user"})


class SubprocessKind(Kind):
    def enter(self, m: Machine, token: Token, place: Place) -> None:
        if trip := guards.too_deep(m, token):
            return questions.trip_guard(m, token, trip)
        scope = Scope(m, token)
        missing: list[Path] = []
        template = place.templates.get("input")
        data = template.render(scope, missing) if template else {}
        plan = m.definition.plans[m.plan(token).callees[token.at]]
        if data is MISSING:
            raise ActivityError(
                "missing_input", f"{plan.key} needs its input, and {missing[0].source} is missing"
            )
        if plan.input and (wrong := plan.input.violations(data)):
            raise ActivityError("bad_input", f"the input does not fit {plan.key}: {wrong}", bad_input=True)
        child, run = _child(m, token)
        return lifecycle.start_run(
            m, child, run, Value(encode(data), scope.parents(), merged_metadata(scope.read))
        )

    def joined(self, m: Machine, token: Token, place: Place, slot: str, value: Value) -> None:
        flow.finish(m, token, value)


def start_scene(m: Machine, token: Token, place: Place, task: Task) -> None:
    if trip := guards.too_deep(m, token):
        return questions.trip_guard(m, token, trip)
    scope = Scope(m, token)
    injected = place.templates["scene_group_context_injection"].render(scope, [])
    given = Value(encode(injected), scope.parents(), merged_metadata(scope.read))
    child, run = _child(m, token)
    run.scene = m.plan(token).key, task.id
    run.automatic = task.sg_human_strategy == "AUTO_HANDLE"
    run.pauses_parent = task.sg_human_strategy == "CRITICAL_PAUSE"
    for name in injected.keys() - _NOT_INJECTABLE:
        m.tree.put_value(child.id, name, Value(encode(injected[name]), (), given.metadata))
    return lifecycle.start_run(m, child, run, given)


def _child(m: Machine, token: Token) -> tuple[Token, Run]:
    parent, plan = m.tree.runs[token.run], m.definition.plans[m.plan(token).callees[token.at]]
    child = m.fork(token, "")
    child.run, child.scopes, child.last, child.feedback, child.error = (
        child.id,
        (child.id,),
        "input",
        None,
        None,
    )
    run = Run(
        key=child.id,
        plan=plan.key,
        workflow=plan.workflow.id,
        started_at=m.now,
        parent=parent.key,
        depth=parent.depth + 1,
        scene=parent.scene,
        automatic=parent.automatic,
    )
    return child, run
