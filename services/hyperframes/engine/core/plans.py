"""Definitions as a run keeps them: a workflow with all that it can reach, immutable and named by hash."""

from collections.abc import Iterator, Mapping
from hashlib import sha256
from typing import Any, Literal, Self

import msgspec

from hyperframes.protocol import wire
from hyperframes.protocol.durations import milliseconds
from hyperframes.protocol.schemas import Validator
from hyperframes.protocol.workflow_outline import Outline, Place, inline_scene
from hyperframes.protocol.workflows import Subprocess, Task, Workflow

_PLAN_SHOWN = 200


class Plan(Outline):
    def __init__(self, key: str, workflow: Workflow) -> None:
        super().__init__(workflow)
        self.key = key
        self.callees: dict[str, str] = {}
        """For each activity that starts a child run, the key of the child's plan."""
        self.input = Validator(workflow.input_schema) if workflow.input_schema else None
        self.defaults = workflow.input_defaults()
        self.sketch = [_sketch(place) for place in self.places[:_PLAN_SHOWN]]
        guards = workflow.guards
        most = max(guards.max_backward_count, *(p.activity.max_backward_count or 0 for p in self.places))
        send_backs = guards.max_global_backward_count
        limits = {
            "max_global_backward_count": (
                "backward",
                max(20, 2 * most) if send_backs is None else send_backs,
            ),
            "max_steps": ("steps", guards.max_steps),
            "max_tokens": ("tokens", guards.max_tokens),
            "max_cost": ("cost", guards.max_cost),
            "max_model_calls": ("calls", guards.max_model_calls),
        }
        if guards.max_duration:
            limits["max_duration"] = "duration", milliseconds(guards.max_duration)
        self.limits = dict(limits.values())
        self.stated_limits = dict(limits[name] for name in limits.keys() & guards.model_fields_set)
        """What binds it as a child run: a default must not undercut a limit that its parent raised."""


def _sketch(place: Place) -> dict[str, Any]:
    """An activity as the `flow_plan` event shows it."""
    activity = place.activity
    does = activity.workflow if isinstance(activity, Subprocess) else None
    if isinstance(activity, Task):
        does = activity.scene_group_id or next(iter(activity.skill_names()), None)
    facts = {
        "id": activity.id,
        "type": activity.type,
        "name": activity.name,
        "within": place.container and place.container.activity.id,
        "branch": place.branch,
        "skill": does,
        "to": [*(route.to for route in activity.next), *filter(None, [activity.default_flow])],
    }
    return {name: fact for name, fact in facts.items() if fact}


class _Stored(msgspec.Struct):
    version: Literal[1]
    main: str
    workflows: dict[str, Any]


class Definition:
    def __init__(self, main: str, workflows: Mapping[str, Workflow]) -> None:
        self.main = main
        plans = [Plan(main, workflows[main])]
        self.plans = {main: plans[0]}
        for plan in plans:  # Grows as callees are found.
            for place in plan.places:
                activity = place.activity
                if isinstance(activity, Task) and (scene := inline_scene(activity, workflows)):
                    key, workflow = f"{plan.key}/{activity.id}", scene
                elif isinstance(activity, Task) and activity.scene_group_id:
                    key, workflow = activity.scene_group_id, workflows[activity.scene_group_id]
                elif isinstance(activity, Subprocess):
                    key, workflow = activity.workflow, workflows[activity.workflow]
                else:
                    continue
                plan.callees[activity.id] = key
                if key not in self.plans:
                    plans.append(self.plans.setdefault(key, Plan(key, workflow)))
        sources = {
            key: workflows[key].model_dump(mode="json", exclude_unset=True)
            for key in self.plans
            if key in workflows
        }
        self.source = wire.to_json(_Stored(1, main, sources))
        self.hash = sha256(self.source).hexdigest()[:32]

    def with_children(self, plan: Plan, places: list[Place]) -> Iterator[Place]:
        """These activities, and all those of the child runs that they can lead to."""
        yield from places
        keys = list(dict.fromkeys(filter(None, (plan.callees.get(place.activity.id) for place in places))))
        for key in keys:  # Grows as callees are found.
            yield from self.plans[key].places
            keys += {*self.plans[key].callees.values()} - {*keys}

    @classmethod
    def parse(cls, source: bytes) -> Self:
        stored = msgspec.json.decode(source, type=_Stored)
        definition = cls(stored.main, {k: Workflow.model_validate(v) for k, v in stored.workflows.items()})
        # Its name is the hash of what was stored, however this release would write it.
        definition.source, definition.hash = source, sha256(source).hexdigest()[:32]
        return definition

    @classmethod
    def of_one_task(cls, skill: str) -> Self:
        """A frame's failure is an answer. It does not wait for a person."""
        task = {"id": "emit", "type": "TASK", "skill": skill, "next": "END", "onError": "failed"}
        failed = {"id": "failed", "type": "FAIL", "code": "${error.code}", "message": "${error.message}"}
        workflow = {"id": "emit", "activities": [task, failed]}
        return cls("emit", {"emit": Workflow.model_validate(workflow)})
