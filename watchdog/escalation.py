"""Diagnose a Task's trouble, and choose the next intervention. These are pure functions."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum


class Cause(StrEnum):
    ENVIRONMENT = "environment"
    TOOL = "tool"
    INPUT = "input"
    PLAN = "plan"


@dataclass(frozen=True)
class Trouble:
    finding: str
    cause: Cause
    # One sentence that names what was seen.
    seen: str
    # The last Step before it began.
    since: int
    advice: str = ""


HUNG = "hung"
# In order, mildest first. A new plan cannot fix a broken environment, and a restart cannot fix a broken tool.
_INTERVENTIONS = {
    Cause.PLAN: ("nudge", "replan", "restart", "roll_back"),
    Cause.INPUT: ("nudge", "replan", "restart", "roll_back"),
    Cause.ENVIRONMENT: ("nudge", "restart"),
    Cause.TOOL: ("nudge", "replan"),
}


def diagnose(errors: Sequence[str | None]) -> Cause:
    """Name the cause from the commonest error class. Calls that work, or that are refused, point to the plan."""
    commonest = Counter(errors).most_common(1)
    return Cause(commonest[0][0]) if commonest and commonest[0][0] in list(Cause) else Cause.PLAN


def next_intervention(trouble: Trouble, tried: Sequence[str], *, has_stronger: bool) -> str:
    """Choose the mildest intervention that is not in `tried`, the interventions since the Task last made progress."""
    if trouble.finding == HUNG:
        return "restart" if tried.count("restart") < 2 else "escalate"
    # Workers are all alike, so if the model is at fault, a restart helps only with a stronger model.
    useless = () if has_stronger or trouble.cause == Cause.ENVIRONMENT else ("restart",)
    return next((kind for kind in _INTERVENTIONS[trouble.cause] if kind not in (*tried, *useless)), "escalate")
