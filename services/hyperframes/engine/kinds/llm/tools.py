"""The model's tool calls. Each runs on a helper token of its own, as an ordinary call or a task for a person.

The list of tools comes from the definition alone, so nothing that a model or a tool says can widen it.
"""

import re
from typing import Any

import msgspec

from hyperframes.engine.core import calls, flow, questions
from hyperframes.engine.core.machine import Machine
from hyperframes.engine.core.scope import Scope, encode
from hyperframes.engine.core.state import Question, Token, Value
from hyperframes.engine.kinds.llm import budget, context, setting
from hyperframes.engine.kinds.llm.context import Message
from hyperframes.protocol import wire
from hyperframes.protocol.documents import suggestion
from hyperframes.protocol.durations import milliseconds
from hyperframes.protocol.runs import People, RunError
from hyperframes.protocol.schemas import JsonSchema, Validator
from hyperframes.protocol.workflow_models import ASK_PERSON, LLM_AGENT, RECALL, Tool
from hyperframes.protocol.workflows import HUMAN_TIMEOUT

MOST_AT_ONCE = 64

_ANSWER_FORM = {"type": "object", "properties": {"answer": {"type": "string", "title": "Answer"}}}
_OWN_TOOLS = {
    ASK_PERSON: ("Ask a person for something that only they can tell you.", "question"),
    RECALL: ("Search the knowledge base and this run's memory by meaning.", "query"),
}


def offered(m: Machine, token: Token) -> dict[str, dict[str, Any]]:
    """The functions as the model is told of them, by name."""
    activity, functions = setting.activity_of(m, token), {}
    for tool in activity.tools:
        skill = calls.find_skill(m, tool.skill)
        about = tool.description or skill.contract.description or skill.agent_contract.responsibility_scope
        functions[tool.function] = about, {"type": "object"} | skill.contract.input_schema
    for name, wanted in ((ASK_PERSON, activity.ask_person), (RECALL, setting.recalls(m, token))):
        if wanted:
            about, field = _OWN_TOOLS[name]
            text = {"type": "string", "minLength": 1, "maxLength": 2000}
            functions[name] = about, {"type": "object", "required": [field], "properties": {field: text}}
    return {
        name: {"name": name, "description": about, "parameters": schema}
        for name, (about, schema) in functions.items()
    }


def parse(text: str, schema: JsonSchema) -> tuple[Any, str | None]:
    """A model's JSON, and what is wrong with it."""
    try:
        data = wire.PAYLOAD.decode(text)
    except (msgspec.DecodeError, RecursionError) as error:
        return None, f"this is not valid JSON ({error})"
    wrong = Validator(schema).violations(data)
    return data, wrong and f"this does not fit the schema ({wrong})"


def start(m: Machine, token: Token, reply: dict[str, Any]) -> None:
    """Start the calls that are sound, and answer the others at once."""
    functions, listed = offered(m, token), []
    for index, call in enumerate(reply["tool_calls"][:MOST_AT_ONCE]):
        name, text = call["name"], call["arguments"].strip() or "{}"
        arguments, wrong = parse(text, functions[name]["parameters"] if name in functions else {})
        if name not in functions:
            wrong = f"there is no tool {name[:64]!r}; {suggestion(name[:64], functions)}"
        # Servers parse the history too, and refuse a whole request over one broken call in it.
        usable = {"name": re.sub(r"[^A-Za-z0-9_-]", "_", name)[:64] or "_", "arguments": text}
        if not isinstance(arguments, dict):
            usable["arguments"], wrong = "{}", f"{wrong or 'the arguments must be an object'}: {text[:500]}"
        listed.append({"id": call["id"], "type": "function", "function": usable})
        if wrong:
            token.memo["fault"] = (
                wrong.partition(" (")[0] if name in functions else "it called an unknown tool"
            )
            m.keep(token, f"result{index}", Value(encode({"error": wrong})))
        else:
            helper = m.fork(token, str(index))
            helper.role, helper.phase, helper.memo, helper.references = "helper", "work", {"tool": name}, ()
            m.keep(helper, "arguments", Value(encode(arguments)))
            m.later(helper, advance)
    message = {"role": "assistant", "content": reply["text"] or None, "tool_calls": listed}
    if reply["reasoning"] is not None:
        message["reasoning_content"] = reply["reasoning"]
    m.keep(token, "asked", Value(encode(message)))
    token.memo["surplus"] = len(reply["tool_calls"]) - len(listed)


def collect(m: Machine, token: Token) -> list[Message]:
    """The model's message with an answer to each of its calls, in the order of the calls."""
    kept = m.kept(token)
    messages = [asked := kept["asked"].data]
    results = [kept[f"result{index}"] for index in range(len(asked["tool_calls"]))]
    for index, (call, result) in enumerate(zip(asked["tool_calls"], results, strict=True)):
        content = context.clipped(m, token, result.raw.decode())
        messages.append({"role": "tool", "tool_call_id": call["id"], "content": content})
        m.tree.drop_value(token.id + "+", f"result{index}")
    m.tree.drop_value(token.id + "+", "asked")
    if surplus := token.memo.pop("surplus"):
        note = f"Only the first {MOST_AT_ONCE} calls were made. Make the other {surplus} again."
        messages.append({"role": "user", "content": note})
    context.build_on(m, token, results)
    return messages


def advance(m: Machine, helper: Token) -> None:
    name, arguments = helper.memo["tool"], m.kept(helper)["arguments"]
    tool = next((tool for tool in setting.activity_of(m, helper).tools if tool.function == name), None)
    if name == ASK_PERSON:
        question = arguments.data["question"]
        return _ask(m, helper, None, question, {"question": question})
    if tool and tool.needs_confirmation and not helper.memo.get("confirmed"):
        skill = calls.find_skill(m, tool.skill)
        shown = {"tool": f"{skill.agent}.{skill.name}", "arguments": arguments.data}
        return _ask(m, helper, tool, f"May the model call {shown['tool']}?", shown)
    if tool:
        return _call(m, helper, tool.skill, arguments.raw, None)
    if budget.allows(m, helper, budget.ONE_CALL, budget.ONE_CALL):
        search = {"query": arguments.data["query"], "conversation": context.conversation_id(m, helper)}
        payload = encode(search | {"knowledge": setting.knowledge(m, helper)})
        _call(m, helper, f"{LLM_AGENT}.recall", payload, budget.ONE_CALL)
    return None


def _call(m: Machine, helper: Token, name: str, payload: bytes, reserve: dict[str, float] | None) -> None:
    skill, tool = calls.find_skill(m, name), helper.memo["tool"]
    helper.memo["awaits"] = "tool"
    facts = {"tool": tool, "callId": helper.id, "agent": skill.agent, "skill": skill.name}
    m.emit("tool_called", helper, facts)
    traced = Value(b"null", (), {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": tool})
    scope = context.scope_on(m, helper, context.basis(m, _parent(m, helper)), traced)
    calls.call(m, helper, skill, payload, scope, reserve=reserve)


def _ask(m: Machine, helper: Token, tool: Tool | None, title: str, shown: dict[str, Any]) -> None:
    assignee = (tool and tool.assignee) or setting.activity_of(m, helper).assignee
    requester, exclusive = People(users=(m.origin.user.id,)), bool(tool and tool.not_requester)
    people = questions.people(Scope(m, helper), assignee) if assignee else requester
    if not people or (exclusive and people == requester):
        people = questions.rescuers(m, helper)
    helper.memo["awaits"] = "person"
    question = Question(
        deadline=m.now + milliseconds(HUMAN_TIMEOUT),
        activity_id=helper.at,
        mode="CONFIRM",
        operations=["CONFIRM", "REJECT", "DELEGATE"],
        people=people,
        title=title[:500],
        show=encode(shown),
        form=None if tool else _ANSWER_FORM,
        not_requester=exclusive,
    )
    questions.ask(m, helper, question)


def resolved(m: Machine, helper: Token, value: Value) -> None:
    if helper.memo["awaits"] == "tool":
        return _end(m, helper, value, "ok")
    verdict, parent, name = value.data, _parent(m, helper), helper.memo["tool"]
    if verdict["approved"] and name != ASK_PERSON:
        helper.memo["confirmed"] = True
        return advance(m, helper)
    said = {"declined": "the person said no", "comment": verdict["comment"]}
    if verdict["approved"]:
        said = {"answer": (verdict["data"] or {}).get("answer") or verdict["comment"] or "Yes."}
    asked = m.kept(helper)["arguments"].raw.decode()[:2000]
    context.pin(m, parent, f"To your call {name} {asked} a person replied: {context.text_of(said)[:4000]}")
    return _end(m, helper, Value(encode(said)), "ok" if verdict["approved"] else "declined")


def refused(m: Machine, helper: Token, error: RunError) -> None:
    """A contract, a rule or the skill itself will not take these arguments. The model may try others."""
    _parent(m, helper).memo["fault"] = f"{helper.memo['tool']} was refused: {error.code}"
    _end(m, helper, Value(encode({"error": error.message, "code": error.code})), "refused")


def _end(m: Machine, helper: Token, result: Value, status: str) -> None:
    name = helper.memo["tool"]
    facts: dict[str, Any] = {"tool": name, "callId": helper.id, "status": status}
    if result.cites:
        facts["frame_id"] = result.cites[0].link.frame_id
    memo = _parent(m, helper).memo
    if status == "ok":
        memo["informed"] = True
    plan = memo.get("plan", [])
    if status == "ok" and name in plan:
        facts["planStep"] = plan.index(name)
        plan[plan.index(name)] = None
    m.emit("tool_completed", helper, facts)
    if name == RECALL:
        result = Value(result.raw, result.cites)
    flow.finish(m, helper, result)


def _parent(m: Machine, helper: Token) -> Token:
    return m.tree.tokens[str(helper.parent)]
