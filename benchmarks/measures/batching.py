"""The Router's model time for each trigger, at 40 triggers a minute and 6.4 s a call."""

import random
import time
from collections import defaultdict
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

from benchmarks.results import PRODUCT, Results, Run, Target, percentile
from benchmarks.sides import Options, product, wait_until
from tests.scripted_model import Reply, Request, route_all

TRIGGERS, PERIOD_SECONDS, CALL_SECONDS = 40, 60, 6.4
MODEL_TIME = "model seconds a trigger"
PLOTTED: list[str] = []
_WAITS = """
SELECT array_agg(extract(epoch FROM decided_at - event.created_at)::float)
FROM tasks_event event JOIN tasks_project project ON project.id = project_id WHERE name = %s
"""


def measure(options: Options) -> Iterator[Run]:
    """The runs mostly sleep, so they go on at the same time, each in a Project of its own."""
    triggers, period = (TRIGGERS // 4, PERIOD_SECONDS / 4) if options.quick else (TRIGGERS, PERIOD_SECONDS)
    projects = tuple(f"run-{run}" for run in range(options.runs))
    calls: dict[str, list[tuple[float, int]]] = defaultdict(list)

    def router(request: Request) -> Reply:
        events = request.batch["events"]
        calls[events[0]["project"]].append((request.arrived - started, len(events)))
        time.sleep(CALL_SECONDS)
        return route_all("ignore")(request)

    def send(project: str) -> None:
        dice = random.Random(project)
        moments = [dice.uniform(0, period) for _ in range(triggers)]
        # The traffic repeats, so the period that counts begins with the Router as busy as it is at its end.
        lead_in = [moment - period for moment in moments if moment > period - CALL_SECONDS]
        for n, moment in enumerate(sorted(lead_in + moments)):
            time.sleep(max(0, started + moment - time.monotonic()))
            where = {"project": project, "conversation": f"{project}-{n % 8}", "author": f"person-{n % 8}"}
            side.post("events/", key=f"{project}-{n}", text=f"Have you seen ticket {n}?", addressed=True, **where)

    with product(projects=projects) as side:
        side.model.fallback = router
        started = time.monotonic() + CALL_SECONDS
        with ThreadPoolExecutor(len(projects)) as threads:
            list(threads.map(send, projects))
        wait_until("the Router", lambda: not side.value("SELECT count(*) FROM tasks_event WHERE verdict IS NULL"))
        for project in projects:
            # Not the first call, which finds the Router idle, nor those after the traffic has stopped.
            sizes = [size for begun, size in calls[project][1:] if 0 <= begun < period]
            figures = {MODEL_TIME: len(sizes) * CALL_SECONDS / sum(sizes), "triggers a call": sum(sizes) / len(sizes)}
            yield PRODUCT, figures | {"seconds to a verdict, p95": percentile(side.value(_WAITS, project), 95)}


def targets(results: Results) -> list[Target]:
    shares = [seconds / CALL_SECONDS for seconds in results.of(MODEL_TIME)]
    return [Target("model time, against one call for each trigger", shares, "at most", 0.25, "×")]
