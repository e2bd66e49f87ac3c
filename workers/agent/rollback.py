"""Carrying out a roll-back: the files go back to a checkpoint, and the model forgets what it did after it."""

from django.db import transaction

from tasks.actions.execution import commands
from tasks.steps import RollBackStep
from workers.context import prompts
from workers.worker import Worker


def roll_back(worker: Worker) -> None:
    order, state, checkpoints = worker.task.rolling_back, worker.state, worker.workspace.checkpoints
    assert order
    step, tree = max(order["step"], state.files.base_step), order["tree"] or state.files.start_tree
    if (
        state.children.last_merge[0] > step
    ):  # Its children's work is not its own to undo, and would never be merged again.
        step, tree = state.children.last_merge
    if state.files.last_write:
        # The files go back first. If this Worker dies, the next finds the order still there, and does it again.
        commands.abandon(worker.lease)
        worker.workspace.save_if_possible()  # So that the roll-back can itself be undone.
        with checkpoints.lock:
            checkpoints.go_back_to(tree)
            worker.workspace.reopen()
    text = prompts.say("rolled_back", by=order["by"], reason=order["reason"])
    with transaction.atomic():
        worker.active.update(rolling_back=None, evidence=None)
        worker.store([RollBackStep(order["by"], order["reason"], step, tree, text)])
