"""Park a Task while its model, executor or bucket is down, a disk is full, or a Quota is used up.

Each function says if it parked.
"""

import random
from datetime import timedelta

from django.db import transaction

from tasks.actions.execution import steps
from tasks.actions.governance.metering import OutOfQuota
from tasks.actions.tasks import outcomes
from tasks.errors import NoSpace, StorageAway
from tasks.states import WaitingFor
from tasks.steps import WaitStep
from workers import llm
from workers.errors import ExecutorAway, NeedsHuman
from workers.executor.protocol import NO_WORKSPACE, Refusal
from workers.worker import Worker

PATIENCE_SECONDS = 3600
# If a Task's first call fails, the address is more likely wrong than down, so give up sooner.
# Give up sooner still if no other Task has had a reply recently.
FIRST_CALL_SECONDS = 30
UNTESTED_ADDRESS_SECONDS = 3
RECENT_REPLY_SECONDS = 300
LONGEST_PAUSE_SECONDS = 30
# An executor's report ends the wait early. The pause is for an executor that works but cannot report.
EXECUTOR_PAUSE_SECONDS = 60
STORAGE_PAUSE_SECONDS = 5
# A disk that stays full for this long will not empty by itself, so a person must be told.
FULL_DISK_PATIENCE = timedelta(minutes=10)
# In a Task's whole life, since its own work may be what kills the executor.
MOST_INTERRUPTIONS = 3


def wait_for_model(worker: Worker, error: llm.ModelBusy | llm.ModelUnreachable, lasted: float) -> bool:
    """Park the Task until its next try, after a call that failed in `lasted` seconds."""
    waited = worker.state.tries.seconds_without_model
    patience = PATIENCE_SECONDS
    if isinstance(error, llm.ModelUnreachable) and not worker.task.model_calls:
        patience = FIRST_CALL_SECONDS if steps.any_reply_within(RECENT_REPLY_SECONDS) else UNTESTED_ADDRESS_SECONDS
    if waited + lasted >= patience:
        raise NeedsHuman(str(error))
    # Each pause is as long as all before it. The jitter keeps Tasks that failed together from returning together.
    pause = min(max(waited, 1), LONGEST_PAUSE_SECONDS) * random.uniform(1, 1.25)
    seconds = round(max(pause, min(getattr(error, "retry_after", None) or 0, PATIENCE_SECONDS)), 2)
    worker.workspace.save_if_possible()
    with transaction.atomic():
        worker.store([WaitStep(WaitingFor.TIME, str(error), seconds, outage=seconds + lasted)])
        parked = outcomes.park(worker.lease, WaitingFor.TIME, str(error), seconds)
    worker.expect_mail()
    return parked


def wait_for_executor(worker: Worker, error: ExecutorAway) -> bool:
    seconds = None if worker.task.machine_id else EXECUTOR_PAUSE_SECONDS
    if worker.workspace.may_have_sent_open_call and not worker.state.turn.was_sent:
        # The Task may give up this executor, and must not send the call to the next.
        worker.store([WaitStep(WaitingFor.MACHINE, str(error), seconds)])
    # Park even with unread messages: the inbox cannot be read before the open call has its result.
    return outcomes.park(worker.lease, WaitingFor.MACHINE, str(error), seconds, despite_mail=True)


def start_step_again(worker: Worker, refusal: Refusal) -> bool:
    """The executor failed outside a tool call, as in a merge or a roll-back, so no model can try again.

    Such work is safe to repeat under a new lease, as it is after a Worker's death.
    """
    reason = "Its executor was interrupted, so the step starts again."
    is_transient = refusal.code in (NO_WORKSPACE, "environment")
    if not is_transient or outcomes.times_waited(worker.task.id, reason) >= MOST_INTERRUPTIONS:
        raise NeedsHuman(
            f"Its executor could not prepare its files ({refusal}); see the executor's log, then resume it."
        )
    return outcomes.park(worker.lease, WaitingFor.TIME, reason, 1, despite_mail=True)


def wait_for_storage(worker: Worker, error: StorageAway) -> bool:
    if isinstance(error, NoSpace) and outcomes.has_waited(worker.task.id, str(error), FULL_DISK_PATIENCE):
        return outcomes.escalate(worker.lease, f"{error} Then resume the Task.")
    return outcomes.park(worker.lease, WaitingFor.TIME, str(error), STORAGE_PAUSE_SECONDS, despite_mail=True)


def wait_for_quota(worker: Worker, error: OutOfQuota) -> bool:
    worker.workspace.save_if_possible()
    if outcomes.out_of_quota(worker.lease, error, worker.policy.stamp):
        return True
    worker.reread_configuration()
    return False
