"""Calling a skill: attempts, backoff, the standby, cached results, and the replies that rules fan out."""

from datetime import timedelta
from typing import Any
from zlib import crc32

import msgspec
from msgspec import structs

from hyperframes.engine.core import flow, guards
from hyperframes.engine.core.inputs import Recalled, Reply
from hyperframes.engine.core.machine import ActivityError, Machine
from hyperframes.engine.core.scope import ROUTED, Scope, encode, joined, merged_metadata
from hyperframes.engine.core.state import Call, Retries, Token, Value
from hyperframes.protocol import ids, names, wire
from hyperframes.protocol.contracts import Skill
from hyperframes.protocol.durations import milliseconds
from hyperframes.protocol.errors import Failure, RejectedError
from hyperframes.protocol.runs import RunError
from hyperframes.protocol.workflow_parts import RetryPolicy

WATCH_MS = 700
"""How often a call that has a fallback looks at its agent's heartbeat."""

_DEFAULT_RETRIES = Retries()
_NOTIFICATION_RETRIES = Retries(attempts=20, backoff_ms=1000, longest_ms=1_800_000)
_BAD_INPUT = frozenset({"bad_input", "protocol_violation", "requirement_not_met", "forbidden_role"})
_HOPELESS = frozenset({"bad_input", "oversized_result"})
_USAGE = {
    "usage_input_tokens": "tokens",
    "usage_output_tokens": "tokens",
    "usage_cost": "cost",
    "usage_calls": "calls",
}


def find_skill(m: Machine, name: str) -> Skill:
    try:
        return m.world.team.resolve_skill(name)
    except RejectedError as error:
        raise ActivityError(error.code, error.message, fatal=False) from error


def call(
    m: Machine,
    token: Token,
    skill: Skill,
    payload: bytes,
    scope: Scope,
    *,
    step: object = 0,
    version: str | None = None,
    timeout_ms: int | None = None,
    retry: RetryPolicy | None = None,
    reserve: dict[str, float] | None = None,
) -> None:
    """Wait for a skill's result, which goes to the kind's `resolved`.

    `step` tells apart the calls of one visit to an activity. `reserve` counts against the guards while the
    call is open; check it with `guards.tripped` first.
    """
    contract = skill.agent_contract
    retries = _NOTIFICATION_RETRIES if token.role == "errand" else _DEFAULT_RETRIES
    if retry:
        pauses = milliseconds(retry.backoff), retry.multiplier, milliseconds(retry.max_backoff)
        retries = Retries(retry.max_attempts, *pauses)
    first = Call(
        agent=skill.agent,
        skill=skill.name,
        payload=payload,
        parents=scope.parents(),
        idempotency_key=ids.digest(f"{m.origin.id} {token.id} {token.visits} {token.at} {step}"),
        timeout_ms=timeout_ms if timeout_ms and not contract.debugging else contract.timeout_ms,
        retries=retries,
        version=version,
        metadata=merged_metadata(scope.read),
        references=token.references,
        reserved=reserve or {},
        watched=bool(contract.standby or skill.contract.cache),
    )
    token.references = ()
    _dispatch(m, token, first)


def notify(m: Machine, run: str, purpose: str, message: dict[str, Any]) -> None:
    """Have the distribution agent deliver a message. Nothing waits for it, but it is not forgotten."""

    def deliver(m: Machine, token: Token) -> None:
        call(m, token, find_skill(m, "distribution-agent.deliver"), encode(message), Scope(m, token))

    m.later(m.errand(purpose, run), deliver)


def _dispatch(m: Machine, token: Token, attempt: Call) -> None:
    attempt.deadline = m.now + attempt.timeout_ms
    m.open(token, attempt, f"{attempt.receiver}.{attempt.skill}".encode() + attempt.payload)
    attempt.frame_id = ids.frame_id(names.ENGINE, m.origin.anchor, m.origin.address(attempt))
    m.send(attempt.id, attempt)
    if m.tree.marks:
        for artifact in ids.artifact_ids(attempt.payload):
            if artifact in m.tree.marks:
                m.emit("artifact_read", token, {"artifact_id": artifact, "agent": attempt.receiver})
    if attempt.watched:
        m.wake_by(m.now + WATCH_MS)


def _again(call: Call, **changes: Any) -> Call:
    fresh: dict[str, Any] = {"frame_id": "", "sent": False, "held_back": None, "expects": (), "routed": {}}
    return structs.replace(call, **fresh, **changes)


def replied(m: Machine, token: Token, call: Call, reply: Reply) -> None:
    for artifact in reply.artifacts:
        if artifact not in m.tree.marks:
            m.emit("artifact_written", token, {"artifact_id": artifact})
    m.admit(reply.artifacts)
    call.sent, call.expects = True, reply.expects
    value = reply.value
    if value.metadata:
        _charge_usage(m, token, value.metadata)
    if agent := routed_agent(reply):
        _take_routed(m, token, call, agent, reply)
    elif reply.status == "error":
        return _failed(m, token, call, msgspec.json.decode(value.raw, type=Failure), reply)
    elif reply.status == "skipped":
        fallback = bool(value.metadata.get("fallback"))
        facts = {"skill": call.skill, "reason": value.metadata.get("reason"), "frame_id": reply.frame_id}
        m.emit("fallback_triggered" if fallback else "skill_skipped", token, facts)
        call.result = Value(value.raw, value.cites, {"fallback": True} if fallback else {})
    else:
        if "cached_at" in call.metadata:
            value = Value(value.raw, value.cites, value.metadata | {"cached_at": call.metadata["cached_at"]})
        call.result = value
        if call.watched and _cache_age(m, call) and "cached_at" not in value.metadata:
            facts = {"key": cache_key(m, call), "reply": reply.frame_id}
            m.note("cache_entry", call.id, value.cites, facts)
    if call.result and not _owing(call):
        _complete(m, token, call, call.result)
    return None


def routed_agent(reply: Reply) -> str | None:
    """The agent that a rule asked, unless this is the reply of the skill that was called."""
    for index, expected in enumerate(reply.expects):
        if index and expected.frame_id == reply.request_id:
            earlier = [other for other in reply.expects[1:index] if other.agent == expected.agent]
            return f"{expected.agent}#{len(earlier) + 1}" if earlier else expected.agent
    return None


def is_news(call: Call, reply: Reply) -> bool:
    agent = routed_agent(reply)
    return agent not in call.routed if agent else call.result is None


def _owing(call: Call) -> bool:
    return len(call.routed) < len(call.expects) - 1


def _take_routed(m: Machine, token: Token, call: Call, agent: str, reply: Reply) -> None:
    value = reply.value
    if reply.status != "ok":
        code = value.data["code"] if reply.status == "error" else "skipped"
        m.emit("routed_reply_missing", token, {"agent": agent, "code": code, "frame_id": reply.frame_id})
        value = Value(b"null", value.cites)
    call.routed[agent] = value


def _charge_usage(m: Machine, token: Token, metadata: dict[str, Any]) -> None:
    for key, counter in _USAGE.items():
        if type(amount := metadata.get(key)) in (int, float) and amount and amount > 0:
            used = float(min(amount, 1e15))
            m.charge(token, {counter: used})
            m.effects.spent.append((counter, used))


def _complete(m: Machine, token: Token, call: Call, result: Value) -> None:
    m.close(token)
    if len(call.expects) > 1 and token.role == "flow":
        replies = {e.agent: call.routed.get(e.agent, Value(b"null")) for e in call.expects[1:]}
        if token.memo.get("step") and (earlier := m.find(token, ROUTED + token.at)):
            known = {agent: Value(encode(data), earlier.cites) for agent, data in earlier.data.items()}
            replies = known | replies
        raw = wire.to_json({agent: msgspec.Raw(value.raw) for agent, value in replies.items()})
        m.tree.put_value(token.scopes[0], ROUTED + token.at, joined(raw, list(replies.values())))
    flow.resolve(m, token, result)


def _failed(m: Machine, token: Token, call: Call, failure: Failure, reply: Reply | None = None) -> None:
    error = RunError(
        failure.code[:256], failure.message[:8000], token.at or None, failure.code == "bad_input"
    )
    if reply:
        m.effects.stops += [e for e in call.expects[1:] if e.agent not in call.routed]
        m.close(token)
    else:
        m.abandon(token)
    facts = {"agent": call.receiver, "skill": call.skill, "attempt": call.attempt, "code": error.code}
    if error.code != "bad_input":
        m.emit("skill_failure", token, facts | {"message": error.message})
        m.note("skill_failure", call.id, reply.value.cites if reply else call.parents, facts)
    token.memo["attempts"] = call.attempt
    if not failure.retryable or error.code in _HOPELESS:
        return flow.fail(m, token, error, fatal=error.code in _HOPELESS)
    following = _again(call, attempt=call.attempt + 1, last_error=error, references=(), result=None)
    if not call.standby and (standby := _standby(m, call)):
        return _move(m, token, following, standby, error.code)
    if call.attempt >= call.retries.attempts:
        message = f"{call.receiver}.{call.skill} failed {call.attempt} times, last with: {error.message}"
        return flow.fail(m, token, error, fatal=False, reason=("retries_exhausted", message))
    policy = call.retries
    pause = min(policy.backoff_ms * policy.multiplier ** min(call.attempt - 1, 64), policy.longest_ms)
    # Up to a quarter more, so that runs which failed together do not come back together.
    following.deadline = m.now + int(pause * (1 + crc32(call.frame_id.encode()) % 256 / 1024))
    following.standby = None
    return m.open(token, following)


def _standby(m: Machine, call: Call) -> str | None:
    contract = m.world.team.agents.get(call.agent)
    standby = contract.standby if contract else None
    return standby if (standby, call.skill) in m.world.team.skills and standby not in m.world.silent else None


def _move(m: Machine, token: Token, attempt: Call, standby: str, reason: str) -> None:
    facts = {"agent": attempt.agent, "skill": attempt.skill, "fallback": "standby", "standby": standby}
    m.emit("fallback_triggered", token, facts | {"reason": reason})
    attempt.standby, attempt.version = standby, None
    _dispatch(m, token, attempt)
    m.note("fallback_triggered", attempt.id, attempt.parents, facts)


def refused(m: Machine, token: Token, call: Call, failure: Failure) -> None:
    if failure.retryable:
        call.held_back = failure.code
        return watch(m, token, call)
    m.close(token)
    raise ActivityError(failure.code, failure.message, bad_input=failure.code in _BAD_INPUT)


def due(m: Machine, token: Token, call: Call) -> None:
    if not call.frame_id:
        trip = guards.tripped(m, token, {}) if call.reserved else None
        m.close(token)
        if trip:  # The attempt that failed has spent what this one needs, so its kind must reserve anew.
            flow.resume(m, token)
        else:
            _dispatch(m, token, _again(call))
    elif call.result:
        for expected in call.expects[1:]:
            if expected.agent not in call.routed:
                m.emit("routed_reply_missing", token, {"agent": expected.agent, "code": "timeout"})
                m.effects.stops.append(expected)
        _complete(m, token, call, call.result)
    else:
        waited = timedelta(seconds=round((call.deadline - call.since) / 1000))
        message = f"{call.receiver}.{call.skill} did not answer within {waited}"
        _failed(m, token, call, Failure("timeout", message, retryable=True))


def watch(m: Machine, token: Token, call: Call) -> None:
    """Fall back if the agent is down: to its standby, or else to a cached result."""
    if not call.watched or call.result or not call.frame_id:
        return None
    if call.receiver in m.world.silent or call.held_back == "circuit_open":
        spare = None if call.standby else _standby(m, call)
        if spare:
            m.abandon(token)
            return _move(m, token, _again(call), spare, call.held_back or "no_replica")
        if call.standby and call.agent not in m.world.silent and call.standby in m.world.silent:
            m.abandon(token)
            return _dispatch(m, token, _again(call, standby=None))
        if (age := _cache_age(m, call)) and token.memo.get("uncached") != call.id:
            m.effects.recalls.append((call, cache_key(m, call), age))
    return m.wake_by(m.now + WATCH_MS)


def recalled(m: Machine, token: Token, call: Call, found: Recalled) -> None:
    if found.value is None:
        token.memo["uncached"] = call.id
    elif call.result is None:
        m.admit(found.artifacts)
        facts = {"agent": call.agent, "skill": call.skill, "fallback": "cache"}
        cached = {
            "cached_at": found.value.metadata["cached_at"],
            "frame_id": found.value.cites[0].link.frame_id,
        }
        m.emit("fallback_triggered", token, facts | cached)
        m.effects.stops.append(
            call.expects[0] if call.expects else wire.Expected(call.frame_id, call.receiver)
        )
        call.result, call.sent = found.value, True
        if not _owing(call):
            _complete(m, token, call, found.value)


def _cache_age(m: Machine, call: Call) -> int | None:
    skill = m.world.team.skills.get((call.agent, call.skill))
    return milliseconds(skill.contract.cache) if skill and skill.contract.cache else None


def cache_key(m: Machine, call: Call) -> str:
    """The same for the same skill, user and input. A file counts by its content, not by its upload."""
    skill, user = m.world.team.skills[call.agent, call.skill], m.origin.user
    version = call.version or skill.contract.version
    same = [
        call.agent,
        call.skill,
        version,
        user.id,
        sorted(user.roles),
        _by_content(Value(call.payload).data),
    ]
    return ids.digest(msgspec.json.encode(same, order="sorted").decode())


def _by_content(data: Any) -> Any:
    if isinstance(data, dict):
        upload = "artifact_id" if "sha256" in data else None
        return {key: _by_content(value) for key, value in data.items() if key != upload}
    return [_by_content(member) for member in data] if isinstance(data, list) else data


def another_step(m: Machine, token: Token) -> guards.Trip | None:
    """Count a further call within one activity as a step, unless a guard forbids it."""
    if not (trip := guards.tripped(m, token, flow.ONE_STEP)):
        m.charge(token, flow.ONE_STEP)
    return trip
