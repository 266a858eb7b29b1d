"""The router's whole decision about one frame, as a function of the frame, the project, the keys and the time.

The outcome is a refusal, or the entries to record: the frame itself, and the frames that rules make of it.
A rule never alters a signed frame. Its copy or transform is a new frame from the router, authorised as the
original's sender, whose id derives from the original, the rule and the action, so a resend makes the same ones.
"""

from typing import Any, Literal

from hyperframes.protocol import compose, ids, names, wire
from hyperframes.protocol.contracts import Skill
from hyperframes.protocol.errors import ForbiddenError, RejectedError
from hyperframes.protocol.expressions import MISSING, Path
from hyperframes.protocol.keys import Keyring
from hyperframes.protocol.merkle import leaf_hash
from hyperframes.protocol.project import Project
from hyperframes.protocol.rules import (
    Action,
    Match,
    Reject,
    RouteToAgent,
    Rule,
    RuleScope,
    SetMetadata,
    Skip,
    StartWorkflow,
    TransformPayload,
    fires,
)
from hyperframes.protocol.templates import Template
from hyperframes.protocol.wire import Asker, Expected, Header, Link, Scalar, Seal, Submission
from hyperframes.router import lineage
from hyperframes.router.authority import Authority, check_hops, is_spilled
from hyperframes.router.lineage import Entry, KnownSeals

_Fired = list[tuple[Rule, int, Action]]


class Admission:
    def __init__(self, project: Project, keyring: Keyring, key_id: str) -> None:
        self.project, self.keyring, self.key_id = project, keyring, key_id
        self.known = KnownSeals()
        self._authority = Authority(project)

    def admit(self, header: Header, frame: Submission, now: int) -> list[Entry]:
        """The frame's own entry comes first."""
        frame_hash = lineage.authenticate(header, frame, self.keyring, now)
        user, parents = lineage.trace(header, frame, self.project, self.keyring, self.known, now)
        seal = Seal(
            key_id=self.key_id,
            frame_hash=frame_hash,
            received_at=now,
            anchor=header.anchor,
            user=user,
            rule_set=self.project.digest,
        )
        entry = Entry(header, frame, seal, lineage.read_payload(frame.payload), parents)
        if parents:
            lineage.inherit(seal, [parent.seal for parent in parents])
        if header.kind == "request":
            entries = self._request(entry)
        elif header.kind == "reply":
            entries = self._reply(entry)
        elif header.sender in names.SERVICES:
            lineage.add_steps(entry, (), None)
            return [entry]
        else:
            raise ForbiddenError("only the platform's services may send notes", code="forbidden_receiver")
        for each in entries:
            agent = self.project.agents.get(each.header.receiver)
            if each.seal.debug_trace or (agent and agent.debug_mode):
                lineage.add_debug_trace(each)
        return entries

    def _request(self, entry: Entry) -> list[Entry]:
        header, seal = entry.header, entry.seal
        seal.asker = Asker(header.sender, header.frame_id, header.correlation, header.inbox)
        seal.expires_at = header.expires_at
        if header.status != "ok" or (header.about and header.receiver != names.ENGINE):
            raise RejectedError("a task has no status and is about its own context", code="malformed_frame")
        if header.quick and header.sender != names.ENGINE:
            raise RejectedError("only the engine may mark a task as quick", code="malformed_frame")
        if entry.parent and header.sender in self.project.agents:
            # Asking on never extends what an agent may do beyond its own task's deadline.
            seal.hops = check_hops(seal.hops + 1)
            seal.expires_at = min(filter(None, (header.expires_at, entry.parent.seal.expires_at)))
        lineage.add_steps(entry, (), None if entry.parent else "request")
        skill = None
        if header.receiver == names.ENGINE:
            self._authority.permit_engine(header.sender, seal.user, header.skill, entry.payload)
        else:
            skill = self.project.skill(header.receiver, header.skill)
            self._authority.permit(header.sender, seal.user, skill)
        fired = self._fire(entry, header.sender)
        if not fired:
            return [entry, *self._hand_over(entry, skill)]
        if skipped := self._stop(entry, skill, fired):
            return [entry, skipped]
        return [entry, *self._fan_out(entry, skill, fired)]

    def _reply(self, entry: Entry) -> list[Entry]:
        self._authority.check_reply(entry)
        header, seal = entry.header, entry.seal
        asked = entry.parent.seal if entry.parent else seal
        _answer(entry, asked)
        made_data = header.status == "ok" and header.sender != names.ENGINE
        lineage.add_steps(entry, asked.permissions, header.skill if made_data else None)
        fired = self._fire(entry, header.sender) if header.status == "ok" else []
        if not fired:
            return [entry]
        self._stop(entry, None, [action for action in fired if isinstance(action[2], Reject)])
        asker = Asker(header.sender, header.frame_id)
        return [entry, *(made for copy in self._copies(entry, fired, asker) for made in copy)]

    def _fire(self, entry: Entry, sender: str, *, only_stops: bool = False) -> _Fired:
        """The actions of the rules whose condition holds. Metadata is set at once, so later rules see it."""
        header, seal = entry.header, entry.seal
        fired: _Fired = []
        matching = self.project.rules.matching(header.kind, sender, header.receiver, header.skill)
        if matching.rules:
            scope, spilled = self._scope(entry), is_spilled(entry)
            for rule in matching.rules if spilled else matching.candidates(scope):
                if spilled and rule.test and "input" in rule.test.roots:
                    message = (
                        f"rule {rule.rule_id} cannot read a payload over {wire.MAX_PAYLOAD_BYTES:,} bytes"
                    )
                    raise RejectedError(f"{message}; pass bulk data as an artifact", code="oversized_frame")
                if not fires(rule, scope):
                    continue
                actions = [
                    (rule, index, action)
                    for index, action in enumerate(rule.actions)
                    if (
                        isinstance(action, Skip | Reject)
                        if only_stops
                        else _applies(rule, action, header, scope)
                    )
                ]
                fired += actions
                seal.rules += (rule.rule_id,) if actions else ()
                if changes := {a.key: a.value for _, _, a in actions if isinstance(a, SetMetadata)}:
                    seal.metadata = seal.metadata | changes
                    scope.metadata = scope.metadata | changes
        return fired

    def _stop(self, entry: Entry, skill: Skill | None, fired: _Fired) -> Entry | None:
        """Raises for a `reject`, which outranks everything. For a `skip`, gives the reply that says so."""
        for rule, _, action in fired:
            # A run has no fallback value, so skipping its start can only mean refusing it.
            if isinstance(action, Reject) or (isinstance(action, Skip) and skill is None):
                message = f"rule {rule.rule_id} refuses this" + (
                    f": {action.reason}" if action.reason else ""
                )
                raise RejectedError(message, code="rejected_by_rule")
        for rule, _, action in fired:
            if isinstance(action, Skip) and skill is not None:
                return self._skipped(entry, skill, action.reason or f"rule {rule.rule_id}", rule=rule.rule_id)
        return None

    def _hand_over(self, entry: Entry, skill: Skill | None) -> list[Entry]:
        """Check a request against its contract, and either address it or answer it with the fallback value."""
        header, seal = entry.header, entry.seal
        if skill is not None:
            contract = skill.agent_contract
            seal.version = header.version or skill.contract.version
            if header.sender != names.ENGINE or not is_spilled(entry):
                skill.check_input(entry.payload, seal.version)
            if skill.contract.requires and (unmet := skill.must_fall_back(header.metadata | seal.metadata)):
                return [self._skipped(entry, skill, unmet.reason or f"needs {unmet.condition}")]
            seal.permissions = contract.permissions
            # A workflow may give a step longer than the contract's default. Nobody else may.
            latest = seal.received_at + contract.timeout_ms
            by_engine = seal.asker is not None and seal.asker.name == names.ENGINE
            if seal.expires_at is None or contract.debugging or (seal.expires_at > latest and not by_engine):
                seal.expires_at = latest
        entry.deliver_to = header.receiver
        return []

    def _fan_out(self, entry: Entry, skill: Skill | None, fired: _Fired) -> list[Entry]:
        asker = entry.seal.asker or Asker(entry.header.sender, entry.header.frame_id)
        copies = self._copies(entry, fired, asker)
        main, made = entry, []
        for rule, index, action in fired:
            if isinstance(action, TransformPayload):
                payload = _render(action.mapping, self._scope(main), rule)
                main = self._derive(
                    main, rule, index, entry.header.receiver, entry.header.skill, payload, asker
                )
                main.header.version = action.version or entry.header.version
                made.append(main)
        try:
            stopped = main is not entry and self._stop(
                main, skill, self._fire(main, asker.name, only_stops=True)
            )
            made += [stopped] if stopped else self._hand_over(main, skill)
        except RejectedError as error:
            note = f" (after rule {main.seal.rules[0]})" if main is not entry else ""
            raise type(error)(error.message + note, code=error.code) from error
        asked = [main, *(copy[0] for copy in copies if copy[0].header.receiver != names.ENGINE)]
        if len(asked) > wire.MAX_PARENTS:
            raise RejectedError(
                f"rules may send a frame to {wire.MAX_PARENTS} agents at most", code="hop_limit"
            )
        expects = tuple(Expected(each.header.frame_id, each.header.receiver) for each in asked)
        made += [each for copy in copies for each in copy]
        if len(expects) > 1 or main is not entry:
            for each in (entry, *made):
                each.seal.expects = expects if each.seal.asker is asker else ()
        return made

    def _copies(self, entry: Entry, fired: _Fired, asker: Asker) -> list[list[Entry]]:
        """For each copy: its entry, and the router's reply if it will not be delivered."""
        copies: dict[tuple[str, str, bytes], list[Entry]] = {}
        for rule, index, action in fired:
            if isinstance(action, StartWorkflow | RouteToAgent):
                payload = _render(action.mapping, self._scope(entry), rule)
                if isinstance(action, StartWorkflow):
                    copy = self._start(
                        entry, rule, index, {"workflow": action.workflow, "input": payload}, asker
                    )
                else:
                    copy = self._route(entry, rule, index, self.project.routed_skill(action), payload, asker)
                # Two rules that ask the same of the same agent ask it once.
                copies.setdefault(
                    (copy[0].header.receiver, copy[0].header.skill, copy[0].frame.payload), copy
                )
        return list(copies.values())

    def _route(
        self, entry: Entry, rule: Rule, index: int, skill: Skill, payload: Any, asker: Asker
    ) -> list[Entry]:
        copy = self._derive(entry, rule, index, skill.agent, skill.name, payload, asker)
        try:
            self._authority.permit(asker.name, copy.seal.user, skill)
            skipped = self._stop(copy, skill, self._fire(copy, asker.name, only_stops=True))
            return [copy, *([skipped] if skipped else self._hand_over(copy, skill))]
        except RejectedError as error:
            return [copy, self._router_reply(copy, "error", error.failure(), {})]

    def _start(self, entry: Entry, rule: Rule, index: int, payload: Any, asker: Asker) -> list[Entry]:
        start = self._derive(entry, rule, index, names.ENGINE, "start", payload, asker)
        self._authority.permit_engine(asker.name, start.seal.user, "start", payload)
        self._stop(start, None, self._fire(start, asker.name, only_stops=True))
        # The run goes its own way: the emit that set it off does not wait for it.
        start.seal.asker = Asker(asker.name, start.header.frame_id)
        start.seal.expires_at = None
        start.seal.hops = check_hops(start.seal.hops + 1)
        start.deliver_to = names.ENGINE
        return [start]

    def _derive(
        self, source: Entry, rule: Rule, index: int, receiver: str, skill: str, payload: Any, asker: Asker
    ) -> Entry:
        original, action = source.header, f"{rule.rule_id} {index}"
        made = self._child(source, f"{original.frame_id} {action}", receiver, skill, payload, "request")
        header = made.header
        header.metadata, header.resent = original.metadata, original.resent
        header.idempotency_key = ids.digest(f"{original.idempotency_key or original.frame_id} {action}")
        header.artifacts = tuple(a for a in ids.artifact_ids(made.frame.payload) if a in original.artifacts)
        made.seal.asker, made.seal.rules = asker, (rule.rule_id,)
        made.seal.expires_at = source.seal.expires_at
        lineage.add_steps(made, (), f"rule {rule.rule_id}")
        return made

    def _skipped(self, request: Entry, skill: Skill, reason: str, *, rule: str | None = None) -> Entry:
        request.seal.version = request.header.version or skill.contract.version
        handling = skill.contract.at(request.seal.version).error_handling
        metadata: dict[str, Scalar] = {
            "skipped": True,
            "reason": reason[:256],
            "fallback": handling.has_fallback,
        }
        return self._router_reply(
            request, "skipped", handling.fallback_value, metadata | ({"rule": rule} if rule else {})
        )

    def _router_reply(
        self, request: Entry, status: Literal["error", "skipped"], payload: Any, metadata: dict[str, Scalar]
    ) -> Entry:
        asked = request.header
        receiver = request.seal.asker.name if request.seal.asker else asked.sender
        reply = self._child(request, ids.reply_seed(asked.frame_id), receiver, asked.skill, payload, "reply")
        reply.header.status, reply.header.metadata = status, metadata
        _answer(reply, request.seal)
        lineage.add_steps(reply, (), "skipped" if status == "skipped" else None)
        return reply

    def _child(
        self,
        parent: Entry,
        seed: str,
        receiver: str,
        skill: str,
        payload: Any,
        kind: Literal["request", "reply"],
    ) -> Entry:
        """A frame of the router's own. Its header is written out by `settle`, once nothing more will change."""
        body, of = wire.to_json(payload), parent.seal
        if len(body) > wire.MAX_PAYLOAD_BYTES:
            raise wire.oversized(len(body))
        self.settle(parent)
        draft = compose.child(
            names.ROUTER,
            (),
            context_id=parent.header.context_id,
            anchor=of.anchor,
            seed=seed,
            receiver=receiver,
            skill=skill,
            payload=body,
            now=of.received_at,
            kind=kind,
        )
        header = draft.header
        header.key_id, header.traceparent = self.key_id, parent.header.traceparent
        header.parents = (Link(parent.header.frame_id, of.frame_hash),)
        seal = Seal(
            key_id=self.key_id,
            frame_hash="",
            received_at=of.received_at,
            anchor=of.anchor,
            user=of.user,
            rule_set=of.rule_set,
        )
        lineage.inherit(seal, [of])
        return Entry(header, Submission(b"", b"", draft.salt, body, ()), seal, payload)

    @staticmethod
    def settle(entry: Entry) -> None:
        if not entry.frame.header:
            entry.frame.header = wire.to_json(entry.header)
            entry.seal.frame_hash = leaf_hash(entry.frame.header).hex()

    @staticmethod
    def _scope(entry: Entry) -> RuleScope:
        return RuleScope(
            entry.header, entry.payload, entry.seal.user, entry.header.metadata | entry.seal.metadata
        )


def _answer(reply: Entry, asked: Seal) -> None:
    seal = reply.seal
    seal.asker, seal.expects, seal.version = asked.asker, asked.expects, asked.version
    if reply.header.receiver == names.ENGINE:
        reply.deliver_to = names.ENGINE


def _applies(rule: Rule, action: Action, header: Header, scope: RuleScope) -> bool:
    """Keeps a rule that sees everything from acting where its author cannot have meant it to."""
    match = rule.match
    if isinstance(action, StartWorkflow):
        # Otherwise the run's own frames would start it again.
        return names.ENGINE not in (header.sender, header.receiver) or names.ENGINE in (
            match.sender,
            match.receiver,
        )
    if isinstance(action, TransformPayload):
        if header.kind != "request" or header.receiver == names.ENGINE:
            return False
        return match != Match() or all(path.find(scope) is not MISSING for path in action.mapping.paths)
    return header.kind == "request" or not isinstance(action, Skip)


def _render(template: Template, scope: RuleScope, rule: Rule) -> Any:
    """A field whose path is missing is left out, and the contract then says whether that will do."""
    scope.timezone = rule.timezone
    missing: list[Path] = []
    payload = template.render(scope, missing)
    return None if payload is MISSING else payload
