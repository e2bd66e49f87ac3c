"""DBOS with its defaults: a workflow for each task, started in this process, and a step for each call."""

import agent
from dbos import DBOS

DBOS(config={"name": "peer", "system_database_url": agent.DATABASE_URL, "log_level": "WARNING"})
think, act = DBOS.step()(agent.think), DBOS.step()(agent.act)


@DBOS.workflow()
def run(goal: str) -> None:
    messages = agent.opening(goal)
    while not agent.finishes(reply := think(messages)):
        messages += [reply, act(reply)]


def run_all(goals: list[str]) -> None:
    for handle in [DBOS.start_workflow(run, goal) for goal in goals]:
        handle.get_result()


DBOS.launch()
agent.serve(run_all)
DBOS.destroy()
