"""The function-calling loop: ask the model, run its tool calls, and repeat until it gives a usable answer.

All of its place is in the token's memo and kept values, so `enter` can go on from any point: after a crash, an
intervention or a retry. A plan and each turn of a HARNESS are passes of this same loop with another schema.
"""

import re
from typing import Any

from hyperframes.engine.core import calls, flow
from hyperframes.engine.core.machine import ActivityError, Kind, Machine
from hyperframes.engine.core.scope import encode
from hyperframes.engine.core.state import Token, Value
from hyperframes.engine.kinds.llm import budget, context, harness, setting, tools
from hyperframes.engine.kinds.llm.context import Message
from hyperframes.engine.kinds.llm.setting import activity_of
from hyperframes.protocol.runs import RunError
from hyperframes.protocol.schemas import JsonSchema
from hyperframes.protocol.workflow_models import LLM_AGENT
from hyperframes.protocol.workflow_outline import Place
from hyperframes.protocol.workflow_parts import RetryPolicy

_FENCED = re.compile(r"```(?:json)?(.*)```", re.DOTALL | re.IGNORECASE)
_PLAN_REQUEST = (
    "Do not start yet. First list the tools that you expect to call, in order, "
    'as JSON alone: {"tools": ["name", ...]}'
)
_CUT_OFF_SHOWN = 500
_SETTINGS = ("provider", "model", "temperature")
_USAGE = {
    "usage_input_tokens": "inputTokens",
    "usage_output_tokens": "outputTokens",
    "usage_cached_tokens": "cachedTokens",
    "usage_cost": "cost",
    "usage_saving": "saving",
}


class LlmKind(Kind):
    def enter(self, m: Machine, token: Token, place: Place) -> None:
        if token.role == "helper":
            return tools.advance(m, token)
        if "task" not in m.kept(token):
            context.begin(m, token)
        return _ask_model(m, token) if "quotes" in m.kept(token) else _ask_for_quotes(m, token)

    def resolved(self, m: Machine, token: Token, place: Place, value: Value) -> None:
        if token.role == "helper":
            return tools.resolved(m, token, value)
        if value.data is None:
            raise ActivityError("model_skipped", f"a rule kept the request from {LLM_AGENT}", fatal=False)
        if token.memo["awaits"] == "model":
            return _take_reply(m, token, value)
        for quote in value.data["quotes"]:
            budget.require_prices(m, token, quote)
        m.keep(token, "quotes", Value(encode(value.data["quotes"])))
        return _ask_model(m, token)

    def joined(self, m: Machine, token: Token, place: Place, slot: str, value: Value) -> None:
        m.keep(token, f"result{slot}", value)
        if token.id not in m.tree.children:
            _next_round(m, token, tools.collect(m, token))

    def forgives(self, m: Machine, token: Token, error: RunError) -> bool:
        tools.refused(m, token, error)
        return True


def _ask_for_quotes(m: Machine, token: Token) -> None:
    """Learn the prices and sizes that reservations need. A wrong setting shows here, before anything is spent."""
    activity = activity_of(m, token)
    own = [role.llm_config for role in activity.roles] if activity.llm_mode == "HARNESS" else [None]
    request = {
        "models": [setting.model(m, token, config) for config in own],
        "knowledge": setting.knowledge(m, token),
        "recall": setting.recalls(m, token),
    }
    token.memo["awaits"] = "quotes"
    skill = calls.find_skill(m, f"{LLM_AGENT}.quote")
    calls.call(m, token, skill, encode(request), context.scope_on(m, token), step="quote")


def _planning(m: Machine, token: Token) -> bool:
    return activity_of(m, token).plan and "plan" not in token.memo and bool(tools.offered(m, token))


def _turn_schema(m: Machine, token: Token) -> JsonSchema | None:
    activity = activity_of(m, token)
    if activity.llm_mode == "HARNESS":
        return harness.schema(activity, harness.speaker(activity, token))
    return activity.output_schema


def _plan_schema(m: Machine, token: Token) -> JsonSchema:
    offered = list(tools.offered(m, token))
    # A small model repeats one name for as long as the schema lets it.
    names = {"type": "array", "maxItems": 10 + 2 * len(offered), "items": {"enum": offered}}
    return {"type": "object", "required": ["tools"], "properties": {"tools": names}}


def _request(m: Machine, token: Token) -> dict[str, Any]:
    activity, schema, planning = activity_of(m, token), _turn_schema(m, token), _planning(m, token)
    duty = turn = ""
    if activity.llm_mode == "HARNESS":
        duty, turn = harness.duty(activity, harness.speaker(activity, token)), harness.briefing(m, token)
    task, rounds = context.conversation(m, token, _PLAN_REQUEST if planning else turn)
    return {
        "system": context.SYSTEM,
        "process": context.process(m, token, duty, schema),
        "knowledge": setting.knowledge(m, token),
        "tools": list(tools.offered(m, token).values()),
        "task": task,
        "rounds": rounds,
        "may_call": not planning and not token.memo.get("must_answer"),
        "answer_schema": _plan_schema(m, token) if planning else schema,
    }


def _ask_model(m: Machine, token: Token) -> None:
    activity, request = activity_of(m, token), _request(m, token)
    quote = m.kept(token)["quotes"].data[harness.speaker(activity, token)]
    if not (reservation := budget.reserve(m, token, quote, len(encode(request)))):
        return
    reserved, cap = reservation
    request |= {name: quote[name] for name in _SETTINGS} | {"max_tokens": cap}
    if (leaving := m.kept(token).get("leaving")) and setting.recalls(m, token):
        gone = token.memo["rounds"] - context.window(m, token)
        old = {"conversation": context.conversation_id(m, token), "number": gone, "messages": leaving.data}
        request["remember"] = old
    number = token.memo.get("answers", 0) + 1
    token.memo["awaits"] = "model"
    m.emit("model_called", token, _about(m, token) | {"call": number, "model": quote["model"]})
    calls.call(
        m,
        token,
        calls.find_skill(m, f"{LLM_AGENT}.chat"),
        encode(request),
        context.scope_on(m, token, context.basis(m, token)),
        step=number,
        retry=activity.retry or RetryPolicy(maxAttempts=5),  # type: ignore[call-arg]
        reserve=reserved,
    )


def _about(m: Machine, token: Token) -> dict[str, Any]:
    activity = activity_of(m, token)
    return harness.position(activity, token) if activity.llm_mode == "HARNESS" else {}


def _take_reply(m: Machine, token: Token, value: Value) -> None:
    reply, planning = value.data, _planning(m, token)
    token.memo["answers"] = token.memo.get("answers", 0) + 1
    token.memo.pop("must_answer", None)
    _account(m, token, value)
    context.build_on(m, token, [Value(b"null", value.cites)])
    schema = _plan_schema(m, token) if planning else _turn_schema(m, token)
    if reply["finish_reason"] == "length":
        # Shown all of its rambling, a model rambles on, and a small one has no room left to answer in.
        start = reply | {"text": reply["text"][:_CUT_OFF_SHOWN]}
        return _repair(m, token, start, "it was cut off at the limit on its length (be briefer)")
    if reply["refusal"] or reply["finish_reason"] == "content_filter":
        why = (reply["refusal"] or "the provider's content filter stopped it")[:1000]
        raise ActivityError("model_refused", f"the model gave no answer: {why}", fatal=False)
    if reply["tool_calls"] and not planning:
        tools.start(m, token, reply)
        return None if token.id in m.tree.children else _next_round(m, token, tools.collect(m, token))
    answer = reply["text"].strip()
    wrong = None if answer else "it was empty"
    if answer and schema is not None:
        fenced = _FENCED.fullmatch(answer)
        answer, wrong = tools.parse(fenced[1] if fenced else answer, schema)
    if wrong:
        return _repair(m, token, reply, wrong)
    return _take_plan(m, token, answer["tools"]) if planning else _take_answer(m, token, answer)


def _account(m: Machine, token: Token, value: Value) -> None:
    usage = {name: value.metadata.get(key, 0) for key, name in _USAGE.items()}
    if usage["cachedTokens"]:
        m.charge(token, {"cached_tokens": usage["cachedTokens"], "saving": usage["saving"]})
    facts = {
        "call": token.memo["answers"],
        "finishReason": value.data["finish_reason"],
        "toolCalls": len(value.data["tool_calls"]),
        "text": value.data["text"][:2000],
        "frame_id": value.cites[0].link.frame_id,
    }
    m.emit("model_answered", token, _about(m, token) | facts | usage)


def _repair(m: Machine, token: Token, reply: dict[str, Any], wrong: str) -> None:
    # What follows in brackets may quote the model, and an event's message is not for users' data.
    token.memo["fault"] = wrong.partition(" (")[0]
    # Most servers hold an answer to its schema only while no tool may be called. That is the last resort, and
    # never for a model that has used no tool yet, which could only make its answer up.
    last = token.memo.get("repairs", 0) + 1 == activity_of(m, token).max_repairs
    if last and token.memo.get("informed") and not reply["tool_calls"] and _turn_schema(m, token):
        token.memo["must_answer"] = True
    said = {"role": "assistant", "content": context.clipped(m, token, reply["text"]) or "(nothing)"}
    if reply["reasoning"] is not None:
        said["reasoning_content"] = reply["reasoning"]
    _next_round(
        m, token, [said, {"role": "user", "content": f"Your reply cannot be used: {wrong}. Try again."}]
    )


def _next_round(m: Machine, token: Token, messages: list[Message]) -> None:
    context.add_round(m, token, messages)
    fault, repairs = token.memo.pop("fault", None), token.memo.pop("repairs", 0) + 1
    if fault and repairs > activity_of(m, token).max_repairs:
        if _planning(m, token):
            return _take_plan(m, token, [])
        message = f"the model gave {repairs} unusable replies in a row; of the last, {fault}"
        raise ActivityError("invalid_model_output", message, fatal=False)
    if fault:
        token.memo["repairs"] = repairs
        m.emit("model_corrected", token, {"attempt": repairs, "message": fault})
    return _ask_model(m, token)


def _start_afresh(m: Machine, token: Token) -> None:
    token.memo.pop("repairs", None)
    token.memo.pop("informed", None)
    context.forget_rounds(m, token)


def _take_plan(m: Machine, token: Token, names: list[str]) -> None:
    token.memo["plan"] = list(names)
    m.emit("flow_plan", token, {"activities": m.plan(token).sketch, "tools": names})
    _start_afresh(m, token)
    _ask_model(m, token)


def _take_answer(m: Machine, token: Token, answer: Any) -> None:
    if activity_of(m, token).llm_mode != "HARNESS":
        basis = context.basis(m, token)
        return flow.finish(m, token, Value(encode(answer), basis.cites, basis.metadata))
    _start_afresh(m, token)
    m.tree.drop_value(token.id + "+", "offer")
    if result := harness.take_turn(m, token, answer):
        return flow.finish(m, token, result)
    return None if token.wait else _ask_model(m, token)
