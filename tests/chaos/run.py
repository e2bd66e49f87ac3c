"""One run: errands arrive while the faults strike, all is left to settle, and the history is checked."""

import random
import time
import traceback
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from tests.chaos import faults, history, sabotage
from tests.chaos.errands import People
from tests.chaos.world import PATIENCE_SECONDS, World

_COUNTS = """
SELECT 'Tasks', count(*) FROM tasks_task
UNION ALL SELECT 'Steps', count(*) FROM tasks_step
UNION ALL SELECT 'Events', count(*) FROM tasks_event
UNION ALL SELECT 'Approvals', count(*) FROM tasks_approval
UNION ALL SELECT format('Effects on the %s, %s', channel, state), count(*) FROM tasks_effect GROUP BY channel, state
UNION ALL SELECT 'leases taken back', count(*) FROM tasks_auditentry WHERE detail ->> 'reason' LIKE '%renewing%'
UNION ALL SELECT 'audit entries by the Watchdog', count(*) FROM tasks_auditentry WHERE actor = 'watchdog'
"""


@dataclass
class Report:
    flaws: list[str]
    struck: Counter[str]
    counts: dict[str, int]
    # For each Worker that was killed, the seconds until each of its Tasks' next Step.
    recoveries: list[list[float | None]]


def deal(count: int, chance: random.Random) -> list[str]:
    """Each kind once before any comes again. After the first round, the timed one comes three times in each."""
    dealt: list[str] = []
    while len(dealt) < count:
        kinds = faults.KINDS + [faults.TIMED] * (2 if dealt else 0)
        dealt += chance.sample(kinds, len(kinds))
    return dealt[:count]


def run(
    folder: Path,
    *,
    seed: int,
    fault_count: int,
    tasks: int,
    thinking_seconds: float,
    without: str | None = None,
    tell: Callable[[str], None] = print,
) -> Report:
    """The seed fixes the faults, their order and the errands. Where each fault lands depends on timing too."""
    chance, struck, missed = random.Random(seed), Counter(), []
    plan = deal(fault_count, chance)
    python = without and sabotage.python_without(without, folder)
    with (
        ThreadPoolExecutor(len(faults.MEANWHILE) * 4) as beside,
        World(folder, python) as world,
        People(world, seed, thinking_seconds) as people,
    ):
        scene, began, going = faults.Scene(world, people, chance), time.monotonic(), []

        def strike(kind):
            try:
                (faults.IN_TURN | faults.MEANWHILE)[kind](scene)
            except Exception as error:
                # The run fails, but goes on, as the history may say why.
                missed.append(f"The fault '{kind}' did not go through: {error!r}")
                tell(traceback.format_exc())
            else:
                struck[kind] += 1

        for number, kind in enumerate(plan, 1):
            while len(people.errands) < tasks * number / len(plan):
                people.start()
            tell(f"{time.monotonic() - began:4.0f} s, fault {number}: {kind}")
            if kind in faults.IN_TURN:
                strike(kind)
            else:
                going.append(beside.submit(strike, kind))
        for each in going:
            each.result()
        tell(f"{time.monotonic() - began:4.0f} s, settling")
        _settle(world, people)
        counts = dict(world.rows(_COUNTS)) | {"Tasks set aside, and resumed": people.resumed}
        recoveries = [history.recoveries(world, death) for death in scene.deaths]
        return Report(missed + history.flaws(world, people), struck, counts, recoveries)


def _settle(world: World, people: People) -> None:
    """Until nothing is open, or nothing has happened for so long that nothing will."""
    progress = "SELECT (SELECT count(*) FROM tasks_step) + (SELECT count(done_at) FROM tasks_effect) AS so_far"
    last, moved = None, time.monotonic()
    while time.monotonic() - moved < PATIENCE_SECONDS:
        if people.are_idle() and not history.left_open(world) and people.are_idle():
            return
        if (now := world.rows(progress)) != last:
            last, moved = now, time.monotonic()
        time.sleep(0.5)
