"""The pure engine with a scripted model across the table."""

import json

from tests.unit.engine.rig import Rig, flow, reply_to

COUNT = {"type": "object", "required": ["n"], "properties": {"n": {"type": "integer"}}}
USAGE = {"usage_input_tokens": 100, "usage_output_tokens": 10, "usage_calls": 1, "gen_ai.request.model": "m"}
MODEL = {"provider": "openai", "model": "m"}


def llm(id="ask", **more):
    return {
        "id": id,
        "type": "LLM_AGENT",
        "prompt": "Count on.",
        "tools": ["bump"],
        "outputSchema": COUNT,
    } | more


def says(answer, **more):
    text = answer if isinstance(answer, str) else json.dumps(answer)
    return {
        "text": text,
        "tool_calls": [],
        "finish_reason": "stop",
        "refusal": None,
        "reasoning": None,
    } | more


def calls(*wanted, **more):
    listed = [
        {"id": f"c{index}", "name": name, "arguments": given if isinstance(given, str) else json.dumps(given)}
        for index, (name, given) in enumerate(wanted)
    ]
    return says("", tool_calls=listed, finish_reason="tool_calls") | more


class Table(Rig):
    def __init__(self, *activities, others=(), input=None, price=None, **workflow):
        self.price = price
        super().__init__(flow(*activities, **{"llmConfig": MODEL} | workflow), *others, input=input)

    def crash(self):
        """Frames that are sent again would only be duplicates here, so the shell remembers what it sent."""
        confirmed = self.confirmed
        super().crash().confirmed = confirmed
        return self

    def respond(self, call, answer=None, usage=USAGE):
        if call.skill == "quote":
            known = {"temperature": None, "max_tokens": None, "knowledge_bytes": 0}
            known |= {"input_price": self.price, "output_price": self.price}
            models = json.loads(call.payload)["models"]
            return reply_to(
                call, {"quotes": [known | m | {"output_cap": m.get("max_tokens", 4096)} for m in models]}
            )
        return reply_to(call, answer, metadata=usage) if call.skill == "chat" else reply_to(call)

    def play(self, *answers, usage=USAGE):
        """Work until the model is asked and has no answer left. The engine restarts before every step."""
        answers = list(answers)
        while call := next((call for call in self.outbox if answers or call.skill != "chat"), None):
            self.outbox.remove(call)
            self.crash().feed(self.respond(call, answers.pop(0) if call.skill == "chat" else None, usage))
        assert not answers, "the model was not asked that often"
        return self

    def asked(self, skill="chat"):
        return [json.loads(call.payload) for call in self.sent if call.skill == skill]

    def told(self):
        """What answered the model's last message."""
        return [message["content"] for message in self.asked()[-1]["rounds"][-1][1:]]
