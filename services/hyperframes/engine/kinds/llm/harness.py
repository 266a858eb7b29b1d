"""HARNESS: roles take turns at the same loop until they agree.

A vote is a field of the answer that the llm agent signed for that role's turn, and a round has one turn for
each role. No other text is ever searched for a verdict.
"""

from typing import Any

from hyperframes.engine.core import questions
from hyperframes.engine.core.machine import Machine
from hyperframes.engine.core.scope import encode
from hyperframes.engine.core.state import Token, Value
from hyperframes.engine.kinds.llm import context
from hyperframes.engine.kinds.llm.setting import activity_of
from hyperframes.protocol.schemas import JsonSchema
from hyperframes.protocol.workflows import LlmAgent

_VOTE = {
    "reason": {"type": "string"},
    "vote": {"enum": ["APPROVE", "REVISE"]},
    "score": {"type": "number", "minimum": 0, "maximum": 1},
}
_HOW_TO_VOTE = "Vote APPROVE or REVISE, score the proposal from 0 to 1, and give your reason."
_SHOWN_BYTES = 100_000
_REASON_CHARACTERS = 2000


def speaker(activity: LlmAgent, token: Token) -> int:
    return token.memo.get("turn", 0) % len(activity.roles) if activity.llm_mode == "HARNESS" else 0


def position(activity: LlmAgent, token: Token) -> dict[str, Any]:
    """Whose turn it is, and in which round."""
    turn, roles = token.memo.get("turn", 0), activity.roles
    return {"role": roles[turn % len(roles)].name, "round": turn // len(roles) + 1}


def duty(activity: LlmAgent, index: int) -> str:
    role = activity.roles[index]
    job = (
        "Judge the latest proposal on its merits." if index else "Make a proposal, or improve your last one."
    )
    return f"Your role: {role.name}. {job} {_HOW_TO_VOTE} {role.instructions}".strip()


def schema(activity: LlmAgent, index: int) -> JsonSchema:
    proposal = dict(activity.output_schema or {"type": "string", "minLength": 1})
    # A `$ref` is resolved from the top, so its targets must move there.
    shared = {} if index else {key: proposal.pop(key) for key in ("$defs", "definitions") if key in proposal}
    fields = _VOTE if index else {"proposal": proposal} | _VOTE
    return {"type": "object", "required": list(fields), "properties": fields} | shared


def briefing(m: Machine, token: Token) -> str:
    """What a role knows of the discussion. Within a round, nobody sees the others' votes."""
    activity, kept = activity_of(m, token), m.kept(token)
    now = position(activity, token)["round"]
    earlier = range(max(now - context.window(m, token), 1), now)
    parts = [f"Votes in round {number}: {kept[f'votes{number}'].raw.decode()}" for number in earlier]
    if proposal := kept.get("proposal"):
        parts.append(f"The latest proposal: {proposal.raw.decode()}")
    return "\n".join(parts)


def take_turn(m: Machine, token: Token, answer: dict[str, Any]) -> Value | None:
    """Count the turn's vote. Gives the result once a whole round agrees."""
    activity, basis = activity_of(m, token), context.basis(m, token)
    index, at = speaker(activity, token), position(activity, token)
    if index == 0:
        m.keep(token, "proposal", Value(encode(answer["proposal"])))
    vote = {"role": at["role"], "vote": answer["vote"], "score": answer["score"]}
    vote["frame_id"], reason = basis.cites[0].link.frame_id, answer["reason"][:_REASON_CHARACTERS]
    m.emit("harness_vote", token, at | vote | {"comment": reason})
    name = f"votes{at['round']}"
    votes = [*(m.kept(token)[name].data if index else ()), vote | {"reason": reason}]
    m.keep(token, name, Value(encode(votes)))
    token.memo["turn"] = token.memo.get("turn", 0) + 1
    if len(votes) < len(activity.roles):
        return None
    consensus = round(sum(v["score"] for v in votes if v["vote"] == "APPROVE") / len(votes), 9)
    agreed = consensus >= activity.consensus_threshold
    facts = {"consensus": consensus, "threshold": activity.consensus_threshold, "agreed": agreed}
    m.emit("harness_round", token, {"round": at["round"]} | facts)
    m.tree.drop_value(token.id + "+", f"votes{at['round'] - context.window(m, token)}")
    result = Value(m.kept(token)["proposal"].raw, basis.cites, basis.metadata)
    if agreed:
        return result
    if at["round"] % activity.max_rounds == 0:
        _escalate(m, token, result, votes, at["round"], consensus)
    return None


def _escalate(m: Machine, token: Token, result: Value, votes: list[Any], rounds: int, reached: float) -> None:
    activity = activity_of(m, token)
    m.keep(token, "offer", Value(result.raw, result.cites, result.metadata | {"supplied_by_person": True}))
    message = (
        f"after {rounds} rounds the consensus is {reached:.2f}, short of {activity.consensus_threshold}; "
        f"INTERVENE_EXCEPTION accepts the proposal, or your data in its place, and RESUME allows "
        f"{activity.max_rounds} more rounds"
    )
    proposal = result.data
    if len(result.raw) > _SHOWN_BYTES:
        proposal = (
            f"{result.raw[: _SHOWN_BYTES // 2].decode(errors='ignore')} [Cut off; the trace has it all.]"
        )
    questions.escalate(m, token, "no_consensus", message, proposal=proposal, positions=votes)
