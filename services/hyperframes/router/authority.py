"""What a frame's sender may ask for, and whether its payload keeps the contract."""

from functools import cached_property
from typing import Any

import msgspec

from hyperframes.protocol import ids, names, storage, wire
from hyperframes.protocol.contracts import Skill
from hyperframes.protocol.errors import Failure, ForbiddenError, RejectedError
from hyperframes.protocol.project import Project
from hyperframes.protocol.runs import Start
from hyperframes.protocol.schemas import Validator
from hyperframes.protocol.wire import User
from hyperframes.router.lineage import Entry

_FRONT_DOORS = (names.GATEWAY, names.LOCAL)


def is_spilled(entry: Entry) -> bool:
    """Whether the payload is in an artifact. The SDKs at both ends then check it against the contract."""
    held = storage.spilled(entry.payload) if entry.header.artifacts else None
    return type(held) is dict and held.get("artifact_id") in entry.header.artifacts


class Authority:
    def __init__(self, project: Project) -> None:
        self._project = project

    def permit(self, sender: str, user: User, skill: Skill) -> None:
        contract = skill.agent_contract
        caller = names.GATEWAY if sender == names.LOCAL else sender
        if sender in self._project.senders:
            allowed = (sender, skill.agent, skill.name) in self._listed and sender in (
                contract.callers or [sender]
            )
        else:
            allowed = caller in (
                contract.callers if contract.callers is not None else (names.ENGINE, names.GATEWAY)
            )
        if not allowed:
            message = f"{sender} may not call {skill.agent}.{skill.name}; allow it in agents.yaml"
            raise ForbiddenError(message, code="forbidden_receiver")
        if contract.roles is not None and not storage.role_may_read(contract.roles, user.roles):
            message = f"{skill.agent} works only for the roles {', '.join(['admin', *contract.roles])}"
            raise ForbiddenError(message, code="forbidden_role")

    def permit_engine(self, sender: str, user: User, skill: str, payload: Any) -> Start | None:
        """The engine decides what a user may do with a run. This decides who may speak to it at all."""
        if skill not in names.ENGINE_SKILLS:
            raise RejectedError(f"the engine has no skill {skill!r}", code="unknown_skill")
        declared = self._project.senders.get(sender)
        # A decision is a person's, so it never comes from a service.
        if sender not in _FRONT_DOORS and (skill == "decide" or not (declared or sender == names.ENGINE)):
            raise ForbiddenError(f"{sender} may not ask the engine to {skill}", code="forbidden_receiver")
        if skill != "start":
            return None
        try:
            start = msgspec.convert(payload, Start)
        except msgspec.ValidationError as error:
            raise RejectedError(f"this does not start a run: {error}", code="protocol_violation") from error
        if start.workflow is None:
            task = self._project.skill(start.receiver or "", start.skill or "")
            self.permit(sender, user, task)
            task.check_input(start.payload, task.contract.version)
            return start
        if declared and start.workflow not in declared.workflows:
            message = f"{sender} may not start that workflow; list it under its `workflows` in agents.yaml"
            raise ForbiddenError(message, code="forbidden_receiver")
        self._project.workflow(start.workflow)
        if (schema := self._input_schemas.get(start.workflow)) and (wrong := schema.violations(start.input)):
            raise RejectedError(
                f"the input does not fit {start.workflow}: {wrong}", code="protocol_violation"
            )
        return start

    def check_reply(self, entry: Entry) -> None:
        header, request = entry.header, entry.parent
        asker = request.seal.asker if request else None
        if request is None or asker is None or request.header.kind != "request":
            raise RejectedError("a reply's first parent must be the request", code="protocol_violation")
        asked = request.header
        if asked.receiver != header.sender:
            raise ForbiddenError(
                f"{asked.frame_id} is not {header.sender}'s to answer", code="foreign_parent"
            )
        if header.frame_id != ids.reply_id(header.sender, header.anchor, asked.frame_id):
            raise RejectedError("a reply's frame_id must derive from its request's", code="bad_frame_id")
        if header.receiver != asker.name or header.skill != asked.skill:
            message = f"the reply must go to {asker.name} with the skill {asked.skill}"
            raise ForbiddenError(message, code="forbidden_receiver")
        if header.status == "error":
            _check_failure(entry.payload)
        elif header.status == "skipped":
            raise ForbiddenError("only the router may skip a request", code="protocol_violation")
        elif header.sender != names.ENGINE and not is_spilled(entry):
            self._project.skill(header.sender, header.skill).check_output(entry.payload, request.seal.version)

    @cached_property
    def _listed(self) -> set[tuple[str, str, str]]:
        project = self._project
        return {
            (name, *project.resolve_skill(skill)[:2])
            for name, sender in project.senders.items()
            for skill in sender.skills
        }

    @cached_property
    def _input_schemas(self) -> dict[str, Validator]:
        return {
            name: Validator(flow.input_schema)
            for name, flow in self._project.workflows.items()
            if flow.input_schema
        }


def _check_failure(payload: Any) -> None:
    try:
        msgspec.convert(payload, Failure)
    except msgspec.ValidationError as error:
        message = f"an error's payload has `code`, `message` and `retryable`: {error}"
        raise RejectedError(message, code="protocol_violation") from error


def check_hops(hops: int) -> int:
    if hops > wire.MAX_HOPS:
        message = f"the work was passed on {hops} times, and the limit is {wire.MAX_HOPS}; look for a loop"
        raise RejectedError(message, code="hop_limit")
    return hops
