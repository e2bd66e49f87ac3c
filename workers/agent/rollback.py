"""Carrying out a roll-back: the files go back to a checkpoint, and the model forgets what it did after it."""

from django.db import transaction

from tasks.actions.execution import commands, task_leases
from tasks.actions.execution.steps import Entry
from tasks.models import Step
from workers.context import prompts
from workers.worker import Worker


def roll_back(worker: Worker) -> None:
    order, history, checkpoints = worker.task.rolling_back, worker.history, worker.workspace.checkpoints
    assert order
    step, tree = max(order["step"], history.base_step), order["tree"] or history.start_tree
    if history.merge[0] > step:  # Its children's work is not its own to undo, and would never be merged again.
        step, tree = history.merge
    if history.last_write:
        # The files go back first. If this Worker dies, the next finds the order still there, and does it again.
        commands.abandon(worker.lease)
        worker.workspace.save_if_possible()  # So that the roll-back can itself be undone.
        with checkpoints.lock:
            checkpoints.go_back_to(tree)
            worker.workspace.open_anew()
    text = prompts.say("rolled_back", by=order["by"], reason=order["reason"])
    with transaction.atomic():
        task_leases.update(worker.lease, rolling_back=None, evidence=None)
        worker.store([Entry(Step.Kind.ROLL_BACK, {**order, "step": step, "tree": tree, "text": text})])
    worker.task.rolling_back = None
