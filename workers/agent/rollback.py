"""Roll a Task back: restore a checkpoint's files, and drop the later messages from the transcript."""

from django.db import transaction

from tasks.actions.execution import commands
from tasks.steps import RollBackStep
from workers.context import prompts
from workers.worker import Worker


def roll_back(worker: Worker) -> None:
    order, state, checkpoints = worker.task.rolling_back, worker.state, worker.workspace.checkpoints
    assert order
    step, tree = max(order["step"], state.files.base_step), order["tree"] or state.files.start_tree
    # Never undo a merge of the children's work: it would not be merged again.
    if state.children.last_merge[0] > step:
        step, tree = state.children.last_merge
    worker.workspace.count_unrecorded_writes()
    if state.files.last_write:
        # Restore the files first. If this Worker dies, the next still finds `rolling_back` set, and repeats this.
        worker.workspace.save_if_possible()  # So that the roll-back can itself be undone.
        commands.abandon(worker.lease)
        with checkpoints.lock:
            checkpoints.go_back_to(tree)
            worker.workspace.reopen()
    text = prompts.say("rolled_back", by=order["by"], reason=order["reason"])
    with transaction.atomic():
        worker.active.update(rolling_back=None, evidence=None)
        worker.store([RollBackStep(order["by"], order["reason"], step, tree, text)])
