"""The least that a durable step can cost: a thread for each task and a row for each message, with no recovery."""

from functools import partial

import agent
from psycopg.types.json import Jsonb
from psycopg_pool import ConnectionPool

pool = ConnectionPool(
    agent.DATABASE_URL, max_size=agent.CONNECTIONS, kwargs={"autocommit": True}, timeout=300, open=True
)


def run(goal: str) -> None:
    messages: list[agent.Message] = []

    def store(message: agent.Message) -> agent.Message:
        with pool.connection() as connection:
            connection.execute("INSERT INTO message VALUES (%s, %s, %s)", [goal, len(messages), Jsonb(message)])
        messages.append(message)
        return message

    store(*agent.opening(goal))
    while not agent.finishes(reply := store(agent.think(messages))):
        store(agent.act(reply))


with pool.connection() as connection:
    connection.execute("CREATE TABLE message (task text, number integer, data jsonb, PRIMARY KEY (task, number))")
agent.serve(partial(agent.on_threads, run))
