"""Replay recorded agent runs through the Watchdog's detectors."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, Field, JsonValue, StrictBool, StrictStr

from superagent.evaluation.datasets import read_rows
from watchdog.detectors import WINDOW, Action, detect


class Step(BaseModel):
    tool: StrictStr
    arguments: JsonValue
    result: StrictStr | None
    failed: StrictBool | None = None


class Run(BaseModel):
    label: Literal["stuck", "succeeded"] = Field(description='"stuck" or "succeeded"')
    steps: list[Step] = Field(description='a list of objects with "tool", "arguments" and a "result" in text')


@dataclass(frozen=True)
class Scores:
    """A ratio is None when its denominator is 0."""

    stuck: int
    caught: int
    succeeded: int
    false_alarms: int
    recall: float | None
    false_alarm_rate: float | None
    steps_saved: float | None


def read_runs(path: Path) -> list[Run]:
    """Read the runs in a file, or in a folder's `.jsonl` files."""
    return [run for runs in read_rows(path, Run, plural="runs").values() for run in runs]


def first_alarm(run: Run) -> int | None:
    """Return how many steps had been taken when a detector first fired."""
    actions = [Action(step.tool, step.arguments, step.result or "", step.failed) for step in run.steps]
    return next((n for n in range(1, len(actions) + 1) if detect(actions[max(n - WINDOW, 0) : n])), None)


def score_runs(runs: Sequence[Run]) -> Scores:
    stuck = [run for run in runs if run.label == "stuck"]
    succeeded = [run for run in runs if run.label == "succeeded"]
    saved = [len(run.steps) - alarm for run in stuck if (alarm := first_alarm(run))]
    false_alarms = sum(first_alarm(run) is not None for run in succeeded)
    return Scores(
        stuck=len(stuck),
        caught=len(saved),
        succeeded=len(succeeded),
        false_alarms=false_alarms,
        recall=_share(len(saved), len(stuck)),
        false_alarm_rate=_share(false_alarms, len(succeeded)),
        steps_saved=_share(sum(saved), sum(len(run.steps) for run in stuck)),
    )


def _share(part: int, whole: int) -> float | None:
    return part / whole if whole else None
