"""One run: errands arrive while the cluster is upgraded and its servers fail over. Then the history is checked."""

import itertools
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import partial
from pathlib import Path

from tests.chaos import history
from tests.chaos.errands import API, CHAT, ISSUE, People
from tests.chaos.run import _settle
from tests.replicas.cluster import REPLICAS, Cluster
from tests.replicas.servers import PATIENCE_SECONDS
from tests.stack import until

# A Task that was made since then has stored a tool's result. That takes web, a wake-up, a Worker and an executor.
_NEW_WORK = """
SELECT FROM tasks_step step JOIN tasks_task task ON task.id = step.task_id
WHERE task.created_at > %s AND step.kind = 'result' LIMIT 1
"""
# Only what is progress: a Task that waits for an executor stores Steps too.
_STEPS = "SELECT created_at FROM tasks_step WHERE kind IN ('reply', 'result') ORDER BY created_at"


@dataclass
class Report:
    flaws: list[str]
    counts: dict[str, int]
    # For each event, in seconds: the longest time in which no Task stored a reply or a result.
    pauses: dict[str, float]
    # Likewise: from the event's start until a Task that was made after its end had stored a result.
    new_work: dict[str, float]


def run(folder: Path, *, at_once: int, released: Path | None = None, tell: Callable[[str], None] = print) -> Report:
    """With the Python of a `released` checkout, the run starts on that code, and upgrades first."""
    with Cluster(folder, released) as cluster, People(cluster, 1, 1.5) as people:
        events: dict[str, Callable[[], None]] = {"no fault": lambda: None}
        if released:
            events["migrate"] = cluster.migrate
            events |= {f"replace {name}": partial(cluster.replace, name) for name in REPLICAS}
        events["PostgreSQL fails over"] = cluster.fail_over_database
        events["Redis fails over"] = cluster.sentinels.fail_over
        spans = {}
        with _arriving(cluster, people, at_once):
            _wait_for_new_work(cluster, people)
            for name, event in events.items():
                tell(f"{(began := datetime.now(UTC)):%H:%M:%S} {name}")
                event()
                _wait_for_new_work(cluster, people)
                spans[name] = began, datetime.now(UTC)
        tell(f"{datetime.now(UTC):%H:%M:%S} settling")
        _settle(cluster, people)
        steps = [row.created_at for row in cluster.rows(_STEPS)]
        died = [f"{name} died: see {each.log}." for name, each in cluster.replicas.items() if not each.is_alive()]
        history.write_out(cluster)
        pauses = {name: _longest_pause(steps, *span) for name, span in spans.items()}
        new_work = {name: (ended - began).total_seconds() for name, (began, ended) in spans.items()}
        return Report(died + history.flaws(cluster, people), history.counts(cluster, people), pauses, new_work)


@contextmanager
def _arriving(cluster: Cluster, people: People, at_once: int) -> Iterator[None]:
    """Keep `at_once` errands under way, so that the load suits the machine. Some more come while none ends."""
    stop = threading.Event()

    def start_errands():
        kinds, quiet = itertools.cycle((API, CHAT, ISSUE)), 0
        while not stop.wait(0.5):
            ((ended,),) = cluster.rows("SELECT count(ended_at) AS ended FROM tasks_task")
            quiet += 1
            if len(people.errands) - ended < (at_once if quiet < 10 else 2 * at_once):
                people.start(next(kinds))
                quiet = 0

    with ThreadPoolExecutor(1) as beside:
        starting = beside.submit(start_errands)
        try:
            yield
        finally:
            stop.set()
        starting.result()


def _wait_for_new_work(cluster: Cluster, people: People) -> None:
    since = datetime.now(UTC)
    people.start(API)

    def is_done():
        people.are_idle()  # It raises what went wrong for them.
        return cluster.rows(_NEW_WORK, since)

    until("a new Task to run a tool", is_done, PATIENCE_SECONDS)


def _longest_pause(steps: list[datetime], began: datetime, ended: datetime) -> float:
    pauses = (later - earlier for earlier, later in itertools.pairwise(steps) if later > began and earlier < ended)
    return max(pauses).total_seconds()
