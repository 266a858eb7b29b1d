"""HUMAN: a task for a person."""

from typing import Any, cast

from hyperframes.engine.core import calls, decisions, flow, questions
from hyperframes.engine.core.machine import ActivityError, Kind, Machine
from hyperframes.engine.core.scope import Scope, encode
from hyperframes.engine.core.state import Question, Token, Value
from hyperframes.protocol.durations import milliseconds
from hyperframes.protocol.runs import People, RunError
from hyperframes.protocol.workflow_outline import Place
from hyperframes.protocol.workflows import HUMAN_TIMEOUT, ForEach, Human, Set, Timer

_VERDICT_FIELDS = (("operation",), ("approved",))


class HumanKind(Kind):
    def enter(self, m: Machine, token: Token, place: Place) -> None:
        human, scope = cast(Human, place.activity), Scope(m, token)
        if (answer := human.auto_handle) and m.tree.runs[token.run].automatic:
            data = scope.render(place, "auto_handle")
            return decisions.answer_automatically(m, token, answer.operation, "scene", answer.comment, data)
        operations = human.operations()
        question = Question(
            deadline=m.now + (scope.span_ms(place, "timeout") or milliseconds(HUMAN_TIMEOUT)),
            activity_id=human.id,
            mode=human.human_mode,
            operations=operations,
            people=_assignees(m, token, human, scope),
            title=str(scope.render(place, "title") or human.name or human.id)[:500],
            show=encode(scope.render(place, "show")),
            form=human.form,
            targets={
                name: found for name, found in _targets(m, token, place, human).items() if name in operations
            },
            not_requester=human.not_requester,
        )
        questions.ask(m, token, question)
        channels = scope.render(place, "notify") or []
        confirm_id = m.origin.address(question)
        for channel in dict.fromkeys(map(str, channels if isinstance(channels, list) else [channels])):
            text = f"A task waits for {question.people}. Answer it: hyperframes decide {confirm_id} {operations[0]}"
            data = {"confirmId": confirm_id, "run_id": m.origin.run_id(token.run)}
            message = {"channel": channel, "title": question.title, "text": text, "data": data}
            calls.notify(m, token.run, f"{question.id} {channel}", message)
        return None

    def resolved(self, m: Machine, token: Token, place: Place, value: Value) -> None:
        """A rejection never goes on as if it were an approval, unless a route looks at the verdict."""
        verdict: dict[str, Any] = value.data
        if verdict["approved"] or _routes_on_verdict(place):
            return flow.finish(m, token, value)
        who = verdict["user"] or f"the {verdict['source']}"
        message = f"{who} rejected {token.at}" + (f": {verdict['comment']}" if verdict["comment"] else "")
        loop = next((p for p in place.lineage() if isinstance(p.activity, ForEach)), None)
        if loop is None or flow.error_route(m, token, RunError("rejected", message, token.at)):
            raise ActivityError("rejected", message)
        # Within a for-each it is the verdict on one item, which ends there.
        flow.conclude(m, token, value)
        item = next(t for t in m.tree.ancestry(token) if m.place(t).container is loop)
        item.result, item.references = token.at, token.references
        token.phase = "route"
        flow.clear(m, item)
        return flow.enter(m, item, None)


def _routes_on_verdict(place: Place) -> bool:
    names = place.activity.id, place.activity.save_as
    paths = [path for route in place.activity.next if route.test for path in route.test.paths]
    return any(path.root in names and path.steps[1:] in _VERDICT_FIELDS for path in paths)


def _assignees(m: Machine, token: Token, human: Human, scope: Scope) -> People:
    requester = People(users=(m.origin.user.id,))
    # An assignee that turns out to be nobody must not fall to the requester, who might then approve their own.
    found = questions.people(scope, human.assignee) if human.assignee else requester
    return (
        questions.rescuers(m, token) if not found or (human.not_requester and found == requester) else found
    )


def _targets(m: Machine, token: Token, place: Place, human: Human) -> dict[str, list[str]]:
    by_id = m.plan(token).by_id
    near = [by_id[name] for name in human.targets or questions.reachable(m, token)]
    around = list(place.lineage())
    done = [p for p in near if p.order < place.order and p not in around and m.find(token, p.activity.id)]

    def nearest_first(step: Place) -> tuple[bool, bool, int]:
        nested = not any(step.beside(outer) for outer in around)
        return isinstance(step.activity, Set | Timer), nested, -step.order

    return {
        "BACKWARD": [
            step.activity.id for step in (done if human.targets else sorted(done, key=nearest_first))
        ],
        "SPECIAL_FORWARD": [step.activity.id for step in near if step.order > place.order],
    }
