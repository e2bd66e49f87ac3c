"""What a measure found, and the arithmetic that says whether a target is met."""

import math
import operator
import statistics
from collections.abc import Sequence
from dataclasses import dataclass, field

PRODUCT, FLOOR, DBOS, LANGGRAPH, DELTA = "superagent", "bare floor", "DBOS", "LangGraph", "LangGraph, DeltaChannel"
SHELL = "bare shell"
RELATIONS = {"under": operator.lt, "at most": operator.le, "at least": operator.ge}

# A side's name, and the figures of one of its runs by their labels.
Run = tuple[str, dict[str, float]]


@dataclass
class Results:
    # By side and by label, with a value for each run.
    figures: dict[str, dict[str, list[float]]] = field(default_factory=dict)
    conditions: str = ""

    def add(self, side: str, figures: dict[str, float]) -> None:
        for label, value in figures.items():
            self.figures.setdefault(side, {}).setdefault(label, []).append(value)

    def of(self, label: str, side: str = PRODUCT) -> list[float]:
        return self.figures.get(side, {}).get(label, [])

    def against(self, side: str, label: str) -> list[float]:
        return ratios(self.of(label), self.of(label, side))


@dataclass(frozen=True)
class Target:
    what: str
    values: list[float]
    # With none, it is a comparison that is only reported.
    relation: str = ""
    limit: float = 0
    unit: str = ""
    # Meeting that one is enough too.
    otherwise: "Target | None" = None

    @property
    def met(self) -> bool:
        holds: bool = RELATIONS[self.relation](statistics.median(self.values), self.limit)
        return holds or bool(self.otherwise and self.otherwise.met)


def ratios(ours: Sequence[float], theirs: Sequence[float]) -> list[float]:
    """Run by run, as two runs that are next to each other share the machine's noise. Empty if a side was left out."""
    return [one / other for one, other in zip(ours, theirs, strict=True)] if theirs else []


def percentile(values: Sequence[float], percent: int) -> float:
    """By nearest rank, so it is a value that was measured."""
    return sorted(values)[math.ceil(len(values) * percent / 100) - 1]


def number(value: float) -> str:
    """Three significant digits, or all of a large number's."""
    return f"{value:,.0f}" if abs(value) >= 100 else f"{round(value, 4):.3g}"


def spread(values: Sequence[float], unit: str = "") -> str:
    low, middle, high = (number(pick(values)) for pick in (min, statistics.median, max))
    return f"{middle}{unit}" if low == high else f"{middle}{unit} ({low} to {high})"
