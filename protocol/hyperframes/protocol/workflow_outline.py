"""Where each activity stands in its workflow, and so where control may go from it."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

from hyperframes.protocol.documents import Location
from hyperframes.protocol.expressions import Condition, Path
from hyperframes.protocol.templates import Template
from hyperframes.protocol.workflows import (
    Activity,
    AgentEvent,
    ForEach,
    Human,
    Parallel,
    Task,
    Workflow,
)


@dataclass(eq=False, slots=True)
class Place:
    """An activity with its position and its compiled expressions."""

    activity: Activity
    location: Location
    order: int
    """Its position when the definition is read from top to bottom."""
    container: Place | None
    branch: str
    following: Place | None = None
    firsts: dict[str, Place | None] = field(default_factory=dict)
    """The first activity of each block inside it."""
    when: Condition | None = None
    templates: dict[str, Template] = field(default_factory=dict)

    def lineage(self) -> Iterator[Place]:
        """Itself and the activities around it, innermost first."""
        place: Place | None = self
        while place:
            yield place
            place = place.container

    def beside(self, other: Place) -> bool:
        return self.container is other.container and self.branch == other.branch

    def paths(self) -> Iterator[Path]:
        """All that it reads in order to do its work."""
        for expression in (*self.templates.values(), self.when):
            yield from expression.paths if expression else ()

    def way_to(self, target: Place) -> tuple[Place, Place] | None:
        """The activities, side by side in one sequence, that hold this one and the target.

        None if there is no way: into a sibling branch, into a for-each, or forwards into a block.
        """
        for arrival in target.lineage():
            for departure in self.lineage():
                if departure.beside(arrival):
                    inside = arrival is not target
                    return None if inside and arrival.order >= departure.order else (departure, arrival)
            if arrival.container and not isinstance(arrival.container.activity, Parallel):
                return None
        return None


class Outline:
    def __init__(self, workflow: Workflow, at: Location = ("activities",)) -> None:
        self.workflow = workflow
        self.places: list[Place] = []
        self._add(workflow.activities, at, None, "")
        self.by_id = {place.activity.id: place for place in self.places}
        self.output = None if workflow.output is None else Template(workflow.output)

    def _add(self, block: list[Activity], at: Location, container: Place | None, branch: str) -> Place | None:
        row: list[Place] = []
        for index, activity in enumerate(block):
            place = Place(activity, (*at, index), len(self.places), container, branch)
            place.when = Condition(activity.when) if activity.when else None
            place.templates = _templates(activity)
            self.places.append(place)
            for name, inner in activity.blocks().items():
                within = ("activities",) if isinstance(activity, ForEach) else ("branches", name)
                place.firsts[name] = self._add(inner, (*place.location, *within), place, name)
            if row:
                row[-1].following = place
            row.append(place)
        return row[0] if row else None


def _templates(activity: Activity) -> dict[str, Template]:
    sources = {name: getattr(activity, name) for name in activity.mappings}
    if isinstance(activity, AgentEvent):
        sources = {"correlation": activity.wait_config.correlation, "timeout": activity.wait_config.timeout}
    if isinstance(activity, Human) and activity.auto_handle:
        sources["auto_handle"] = activity.auto_handle.data
    return {name: Template(source) for name, source in sources.items() if source is not None}


def inline_scene(task: Task, workflows: Mapping[str, Workflow]) -> Workflow | None:
    """The workflow of a scene written in place: its activitysSet, or else its skills in a row."""
    if task.task_mode != "SCENE_GROUP":
        return None
    activities = task.activitys_set
    if not activities:
        if task.scene_group_id in workflows or not task.skills:
            return None
        settings = task.model_dump(include={"id", "type", "skills", "timeout", "retry"}, exclude_none=True)
        activities = [Task.model_validate(settings)]
    return Workflow.model_validate(
        {"id": task.scene_group_id or task.id, "activities": activities, "output": task.output}
    )
