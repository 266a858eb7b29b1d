"""LangGraph in process, with its PostgreSQL checkpointer saving each step before the next."""

import operator
import threading
from collections.abc import Callable
from typing import Annotated, Any, TypedDict
from uuid import uuid4

from harness import Count, add_one, address, drive
from langgraph.checkpoint.postgres import PostgresSaver
from langgraph.graph import START, StateGraph
from psycopg import Connection
from psycopg.rows import dict_row


class State(TypedDict):
    count: Count
    parts: Annotated[list[Count], operator.add]


def step(state: State) -> dict[str, Any]:
    return {"count": add_one(state["count"])}


def chain5() -> StateGraph:
    return StateGraph(State).add_sequence([(f"step{n}", step) for n in range(5)]).add_edge(START, "step0")


def fan8() -> StateGraph:
    graph = StateGraph(State).add_node("first", step).add_edge(START, "first")
    parts = [f"part{n}" for n in range(8)]
    for part in parts:
        graph.add_node(part, lambda state: {"parts": [add_one(state["count"])]}).add_edge("first", part)
    return graph.add_node("last", lambda state: {"count": add_one(state["parts"][7])}).add_edge(parts, "last")


def saver() -> PostgresSaver:
    return PostgresSaver(
        Connection.connect(address(), autocommit=True, prepare_threshold=0, row_factory=dict_row)
    )


def runner(build: Callable[[], StateGraph]) -> Callable[[Count], Count]:
    # A saver does one write at a time, so each thread has its own.
    own = threading.local()

    def run(count: Count) -> Count:
        if not hasattr(own, "graph"):
            own.graph = build().compile(checkpointer=saver())
        settings = {"configurable": {"thread_id": uuid4().hex}}
        return own.graph.invoke({"count": count}, settings, durability="sync")["count"]

    return run


saver().setup()
drive({"chain5": runner(chain5), "fan8": runner(fan8)})
