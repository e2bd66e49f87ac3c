"""The tools that create, list and remove schedules."""

from functools import partial

from tasks.actions.governance import schedules as actions
from tasks.configuration.schedules import Cron, OwnZone
from tasks.models import Schedule
from tasks.text.templates import render_macro
from workers.tool_results import Result
from workers.tools.base import Context, Risk, tool
from workers.worker import Worker


def _was_asked_for(worker: Worker) -> bool:
    """Exclude scheduled Tasks, which could multiply, and children, which could escape their ancestors' limits."""
    return worker.task.asked and not worker.task.parent_id


def _shown(rows: list[Schedule]) -> str:
    return render_macro(actions.TEXTS, "listing", rows=[(row, actions.next_run(row)) for row in rows])


@tool(Risk.OUTWARD, needs=_was_asked_for)
def schedule(context: Context, cron: Cron, goal: str, timezone: OwnZone = None) -> Result:
    """Start a Task again and again, if the person asks for that. Each run knows only `goal`.
    `cron` is like 0 9 * * MON-FRI, in the Project's zone by default."""
    worker = context.worker
    made = actions.make(worker.lease, worker.state.turn.next_call_key, expression=cron, goal=goal, zone=timezone)
    return Result(render_macro(actions.TEXTS, "made", shown=_shown([made])), data={"name": made.name})


@tool(Risk.OUTWARD, needs=_was_asked_for)
def schedules(context: Context, remove: str = "") -> Result:
    """List the Project's schedules, or remove one by its name."""
    worker = context.worker
    if not remove:
        return Result(_shown(list(actions.known_to(worker.task))))
    found = actions.removable(worker.task, remove)
    return Result(
        render_macro(actions.TEXTS, "removed", schedule=found), then=partial(actions.remove, worker.lease, found)
    )
