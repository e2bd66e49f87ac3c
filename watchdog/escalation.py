"""What to do about a Task in trouble: pure functions, from the diagnosis to the next rung."""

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
# A new plan cannot mend a broken environment, and a restart cannot mend a broken tool.
_INTERVENTIONS = {
    Cause.PLAN: ("nudge", "replan", "restart", "roll_back"),
    Cause.INPUT: ("nudge", "replan", "restart", "roll_back"),
    Cause.ENVIRONMENT: ("nudge", "restart"),
    Cause.TOOL: ("nudge", "replan"),
}


def diagnose(errors: Sequence[str | None]) -> Cause:
    """By the class of error of the actions in question. Calls that work, or that are refused, point at the plan."""
    commonest = Counter(errors).most_common(1)
    return Cause(commonest[0][0]) if commonest and commonest[0][0] in list(Cause) else Cause.PLAN


def next_intervention(trouble: Trouble, tried: Sequence[str], *, has_stronger: bool) -> str:
    """`tried` is what has been done since the Task last got on well."""
    if trouble.finding == HUNG:
        return "restart" if tried.count("restart") < 2 else "escalate"
    # Workers are all alike, so only another model makes a restart worth its while for a fault of the model's.
    useless = () if has_stronger or trouble.cause == Cause.ENVIRONMENT else ("restart",)
    return next((kind for kind in _INTERVENTIONS[trouble.cause] if kind not in (*tried, *useless)), "escalate")
