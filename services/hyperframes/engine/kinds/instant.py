"""CHOICE, SET and FAIL, which wait for nothing."""

from hyperframes.engine.core import flow
from hyperframes.engine.core.machine import ActivityError, Kind, Machine
from hyperframes.engine.core.scope import Scope
from hyperframes.engine.core.state import Token
from hyperframes.protocol.workflow_outline import Place


class ChoiceKind(Kind):
    def enter(self, m: Machine, token: Token, place: Place) -> None:
        m.emit("activity_completed", token, {})
        flow.route(m, token)


class SetKind(Kind):
    def enter(self, m: Machine, token: Token, place: Place) -> None:
        scope = Scope(m, token)
        flow.finish(m, token, scope.value(scope.render(place, "value")))


class FailKind(Kind):
    def enter(self, m: Machine, token: Token, place: Place) -> None:
        code, message = (str(Scope(m, token).render(place, field)) for field in ("code", "message"))
        raise ActivityError(code[:256], message, bad_input=code == "bad_input")
