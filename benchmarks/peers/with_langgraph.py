"""LangGraph with PostgresSaver on a pool. With the argument `delta`, its messages are in a DeltaChannel."""

import operator
import sys
from functools import partial
from typing import Annotated, TypedDict

import agent
from langgraph.channels.delta import DeltaChannel
from langgraph.checkpoint.postgres import PostgresSaver
from langgraph.graph import END, START, StateGraph
from psycopg.rows import dict_row
from psycopg_pool import ConnectionPool


def extend(messages: list, writes: list[list]) -> list:
    return [*messages, *(message for write in writes for message in write)]


class State(TypedDict):
    messages: Annotated[list, DeltaChannel(extend) if "delta" in sys.argv else operator.add]


def adding(message: agent.Message) -> State:
    """Wrapped, or a DeltaChannel would make it one of LangChain's message objects, which cost more than a dict."""
    return {"messages": [{"plain": message}]}


def last(state: State) -> agent.Message:
    return state["messages"][-1]["plain"]


builder = StateGraph(State)
builder.add_node("think", lambda state: adding(agent.think([each["plain"] for each in state["messages"]])))
builder.add_node("act", lambda state: adding(agent.act(last(state))))
builder.add_edge(START, "think")
builder.add_conditional_edges("think", lambda state: END if agent.finishes(last(state)) else "act")
builder.add_edge("act", "think")
graph = builder.compile()

options = {"autocommit": True, "prepare_threshold": 0, "row_factory": dict_row}
pool = ConnectionPool(agent.DATABASE_URL, max_size=agent.CONNECTIONS, kwargs=options, timeout=300, open=True)


def run(goal: str) -> None:
    # A saver holds a lock while it writes, so each task has its own. "sync" stores a reply before its tool runs.
    saving = graph.copy({"checkpointer": PostgresSaver(pool)})
    saving.invoke(adding(*agent.opening(goal)), {"configurable": {"thread_id": goal}}, durability="sync")


PostgresSaver(pool).setup()
agent.serve(partial(agent.on_threads, run))
