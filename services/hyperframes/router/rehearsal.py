"""What the router would do with a sample frame: the real admission, run with throwaway keys."""

from datetime import UTC, datetime
from secrets import token_bytes
from typing import Any

from msgspec import Struct

from hyperframes.protocol import compose, names, wire
from hyperframes.protocol.compose import Draft
from hyperframes.protocol.errors import Failure, RejectedError
from hyperframes.protocol.frames import verify
from hyperframes.protocol.keys import Keyring, SigningKey
from hyperframes.protocol.project import Project
from hyperframes.protocol.rules import RuleScope, fires
from hyperframes.protocol.wire import User
from hyperframes.router import lineage, sealing
from hyperframes.router.admission import Admission
from hyperframes.router.lineage import Entry


class Sample(Struct):
    receiver: str
    skill: str
    payload: Any
    metadata: Any
    user: str
    roles: list[str]
    sender: str
    anchor: datetime | None
    version: str | None


class Verdict(Struct):
    rule_id: str
    condition: str | None
    holds: bool


class Effect(Struct):
    what: str
    """`delivered` to an agent, or answered by the router as `skipped` or with an `error`."""
    agent: str
    skill: str
    payload: Any
    metadata: dict[str, Any]


class Outcome(Struct):
    rules: list[Verdict]
    """The rules that match the sample. The others never see it."""
    fired: list[str] = []
    effects: list[Effect] = []
    refusal: Failure | None = None

    def text(self) -> str:
        lines = [
            f"{'fires ' if rule.rule_id in self.fired or (self.refusal and rule.holds) else 'passes'}  "
            f"{rule.rule_id}: {rule.condition or 'always'}"
            for rule in self.rules
        ] or ["No rule matches this frame."]
        lines.append("")
        if self.refusal:
            lines.append(f"refused ({self.refusal.code}): {self.refusal.message}")
        for effect in self.effects:
            lines.append(
                f"{effect.what}: {effect.agent}.{effect.skill} {wire.to_json(effect.payload).decode()}"
            )
            lines += [f"  metadata {wire.to_json(effect.metadata).decode()}"] if effect.metadata else []
        return "\n".join(lines)


def rehearse(project: Project, sample: Sample) -> Outcome:
    anchor = sample.anchor or datetime.now(UTC)
    at = round(anchor.replace(tzinfo=anchor.tzinfo or UTC).timestamp() * 1000)
    keys = {name: SigningKey(name, token_bytes(32)) for name in (sample.sender, names.ROUTER, names.GATEWAY)}
    router = keys[names.ROUTER]
    admission = Admission(project, Keyring(key.public() for key in keys.values()), router.key_id)

    def admit(draft: Draft) -> list[Entry]:
        [frame] = compose.sign(keys[draft.header.sender], [draft])
        return admission.admit(lineage.read_header(frame), frame, at)

    user, body = User(sample.user, tuple(sample.roles)), wire.to_json(sample.payload)
    draft = compose.root(
        sample.sender, seed="", receiver=sample.receiver, skill=sample.skill, payload=body, now=at
    )
    if sample.sender == names.ENGINE:
        # The engine speaks only within a context that someone began. A note begins one and meets no rule.
        note = compose.root(
            names.GATEWAY, seed="", receiver=names.ENGINE, skill="-", payload=b"0", now=at, kind="note"
        )
        note.header.user = user
        cause = verify(sealing.seal(admit(note), router, admission.known)[0], admission.keyring)
        draft = compose.follow(
            names.ENGINE, cause, seed="", receiver=sample.receiver, skill=sample.skill, payload=body, now=at
        )
    elif sample.sender == names.GATEWAY:
        draft.header.user = user
    else:
        user = project.declared_user(sample.sender) or user
    draft.header.metadata, draft.header.version = sample.metadata, sample.version
    scope = RuleScope(draft.header, sample.payload, user, sample.metadata)
    matching = project.rules.matching("request", sample.sender, sample.receiver, sample.skill).rules
    outcome = Outcome([Verdict(rule.rule_id, rule.condition, fires(rule, scope)) for rule in matching])
    try:
        entries = admit(draft)
    except RejectedError as error:
        outcome.refusal = error.failure()
        return outcome
    outcome.fired = list(dict.fromkeys(rule for entry in entries for rule in entry.seal.rules))
    receivers = {entry.header.frame_id: entry.header.receiver for entry in entries}
    for entry in entries:
        header, metadata = entry.header, entry.header.metadata | entry.seal.metadata
        if header.kind == "reply":
            agent = receivers[header.parents[0].frame_id]
            outcome.effects.append(Effect(header.status, agent, header.skill, entry.payload, metadata))
        elif entry.deliver_to != names.NOBODY:
            outcome.effects.append(
                Effect("delivered", header.receiver, header.skill, entry.payload, metadata)
            )
    return outcome
