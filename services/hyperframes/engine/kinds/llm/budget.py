"""Reserving the most that a model call can cost before it is sent, so that parallel branches cannot overshoot."""

from typing import Any

from hyperframes.engine.core import guards, questions
from hyperframes.engine.core.machine import ActivityError, Machine
from hyperframes.engine.core.state import Breather, Call, Token

ONE_CALL = {"calls": 1.0}

_TEMPLATE_TOKENS = 256
"""For the text that a server's chat template puts around the messages and tools."""
_LEAST_OUTPUT = 256
_QUEUE_MS = 250
_SPENDING = ("tokens", "cost", "calls")

Quote = dict[str, Any]
"""A model as the llm agent's `quote` describes it."""


def require_prices(m: Machine, token: Token, quote: Quote) -> None:
    """A maxCost that somebody wrote down must not go unenforced."""
    stated = any("cost" in m.definition.plans[run.plan].stated_limits for run in m.tree.enclosing(token.run))
    if stated and quote["input_price"] is None:
        message = f"the run has a maxCost, but {quote['model']} has no price; give it one in models.yaml"
        raise ActivityError("no_price", message, bad_input=True)


def reserve(m: Machine, token: Token, quote: Quote, size: int) -> tuple[dict[str, float], int] | None:
    """What to reserve for a request of `size` bytes, and the cap on its answer. None if the token must wait.

    No token is shorter than a byte. A cap that the workflow did not set shrinks to what the budget has left.
    """
    prompt = size + quote["knowledge_bytes"] + _TEMPLATE_TOKENS

    def price(output: int) -> dict[str, float]:
        cost = (prompt * (quote["input_price"] or 0) + output * (quote["output_price"] or 0)) / 1e6
        return {"tokens": prompt + output, "cost": cost} | ONE_CALL

    cap = quote["output_cap"]
    if guards.tripped(m, token, price(cap)) and quote["max_tokens"] is None and not _held_by_others(m):
        while cap > _LEAST_OUTPUT and guards.tripped(m, token, price(cap)):
            cap = max(cap * 3 // 4, _LEAST_OUTPUT)
    return (price(cap), cap) if allows(m, token, price(cap), price(quote["output_cap"])) else None


def allows(m: Machine, token: Token, least: dict[str, float], wanted: dict[str, float]) -> bool:
    """If not, the token waits: for other calls to give back what they did not use, or else for a person."""
    if not (trip := guards.tripped(m, token, least)):
        token.memo.pop("wanted", None)
        return True
    if trip.counter in _SPENDING and _held_by_others(m):
        # Not a timer, which would show the run as WAITING although its other calls are at work.
        m.open(token, Breather(deadline=m.now + _QUEUE_MS))
        return False
    token.memo["wanted"] = wanted
    message = trip.message
    if need := wanted.get(trip.counter):
        message += f', or the amount in its data, as {{"grant": N}}. The next call reserves up to {need:g}'
    questions.escalate(m, token, trip.reason, message, trip)
    return False


def _held_by_others(m: Machine) -> bool:
    return any(type(other.wait) is Call and other.wait.reserved for other in m.tree.tokens.values())
