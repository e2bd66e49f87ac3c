"""Time and bytes per step, late in a task against early."""

import statistics
import time
from collections.abc import Iterator

from benchmarks.results import Results, Run, Target, ratios
from benchmarks.sides import Options, Side, by_turns, everyone, read
from tests.scripted_model import Reply, Request, counted, finish

EARLY_MS, LATE_MS = "ms a step, at step 30", "ms a step, at step 300"
EARLY_BYTES, LATE_BYTES = "bytes a step, at step 30", "bytes a step, at step 300"
PLOTTED = [EARLY_MS, LATE_MS, LATE_BYTES]
# Fifty steps around each, which is how often a DeltaChannel writes a snapshot.
EARLY, LATE = range(5, 55), range(275, 325)
_TABLES = """
SELECT format('SELECT coalesce(sum(%s), 0) FROM %I.%I',
    string_agg(format('coalesce(pg_column_size(%I), 0)', column_name), ' + '), table_schema, table_name)
FROM information_schema.columns JOIN information_schema.tables USING (table_schema, table_name)
WHERE table_schema NOT IN ('pg_catalog', 'information_schema') AND table_type = 'BASE TABLE'
GROUP BY table_schema, table_name
"""


def measure(options: Options) -> Iterator[Run]:
    early, late = (range(2, 7), range(25, 30)) if options.quick else (EARLY, LATE)
    with everyone(options, files=late.stop) as sides:
        for side in by_turns(sides, options.runs):
            yield side.name, one_task(side, early, late)


def one_task(side: Side, early: range, late: range) -> dict[str, float]:
    arrived: list[float] = []
    answered: list[float] = []
    sizes = {}

    def script(request: Request) -> Reply:
        assert request.turns == len(arrived), "The history was folded, or a call was repeated."
        arrived.append(request.arrived)
        side.model.requests.clear()
        if request.turns in (early.start, early.stop, late.start, late.stop):
            sizes[request.turns] = stored(side)
        reply = read(request) if request.turns < late.stop else finish()
        reply = counted(reply, prompt_tokens=request.tokens, completion_tokens=20)  # before the clock starts
        answered.append(time.monotonic())
        return reply

    def ms(steps: range) -> float:
        return statistics.median(arrived[step + 1] - answered[step] for step in steps) * 1000

    def size(steps: range) -> float:
        return (sizes[steps.stop] - sizes[steps.start]) / len(steps)

    side.run(script)
    return {LATE_MS: ms(late), EARLY_MS: ms(early), LATE_BYTES: size(late), EARLY_BYTES: size(early)}


def stored(side: Side) -> int:
    """The bytes of all values in all tables, as compressed. A file's size moves by whole pages, and with vacuum."""
    sums = " + ".join(f"({query})" for (query,) in side.database.execute(_TABLES))
    return int(side.value(f"SELECT {sums}"))


def targets(results: Results) -> list[Target]:
    early, late = results.of(EARLY_MS), results.of(LATE_MS)
    more = Target("", [new - old for old, new in zip(early, late, strict=True)], "at most", 10, " ms more")
    return [
        Target("time a step, at step 300 against step 30", ratios(late, early), "at most", 1.5, "×", otherwise=more),
        Target("bytes a step, likewise", ratios(results.of(LATE_BYTES), results.of(EARLY_BYTES)), "at most", 1.1, "×"),
    ]
