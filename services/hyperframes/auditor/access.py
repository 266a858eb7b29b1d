"""Who is asking the auditor, and what they may see."""

from dataclasses import dataclass

from hyperframes.protocol import names
from hyperframes.protocol.calls import Call
from hyperframes.protocol.errors import ForbiddenError
from hyperframes.protocol.lookups import audits
from hyperframes.protocol.runs import inspects_all
from hyperframes.protocol.wire import User
from hyperframes.sdk.incidents import Incidents
from hyperframes.sdk.node import Node


@dataclass(frozen=True)
class Viewer:
    user: User

    def sees(self, owner: str) -> bool:
        return owner == self.user.id or inspects_all(self.user)

    def sees_payloads(self, owner: str) -> bool:
        return owner == self.user.id or audits(self.user)


class Access:
    """Every refusal is put on record."""

    def __init__(self, node: Node) -> None:
        self._node = node
        self._incidents = Incidents(node)

    def viewer(self, call: Call) -> Viewer:
        if call.user is None and call.sender in (*names.SERVICES, names.LOCAL):
            return Viewer(User(call.sender, ("admin",)))
        # A task's grant would make an agent its user, and open all of that user's runs to it.
        if call.sender != names.GATEWAY and (
            call.user or call.sender not in self._node.project.current.senders
        ):
            raise self._deny(call, f"{call.sender} may not read the ledger")
        return Viewer(self._node.user_of(call))

    def auditor(self, call: Call, action: str) -> Viewer:
        viewer = self.viewer(call)
        if not audits(viewer.user):
            raise self._deny(call, f"only an admin or auditor may {action}")
        return viewer

    def admin(self, call: Call, action: str) -> Viewer:
        viewer = self.viewer(call)
        if "admin" not in viewer.user.roles:
            raise self._deny(call, f"only an admin may {action}")
        return viewer

    def _deny(self, call: Call, message: str) -> ForbiddenError:
        user = call.user.id if call.user else None
        self._incidents.record(
            "access_denied", by=call.sender, code="forbidden", operation=call.op, user=user
        )
        return ForbiddenError(message)
