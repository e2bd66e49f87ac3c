"""Waiting out a model or an executor that is down, with no thread held."""

import random

from django.db import transaction

from tasks.actions import outcomes, steps
from tasks.actions.steps import Entry
from tasks.models import Step
from tasks.states import WaitingFor
from workers import llm
from workers.errors import ExecutorAway, NeedsHuman
from workers.worker import Worker

PATIENCE_SECONDS = 3600
# A server that has not answered anyone lately is more likely a wrong address than an outage.
PATIENCE_WITH_A_STRANGER_SECONDS = 3
LONGEST_PAUSE_SECONDS = 30
EXECUTOR_PAUSE_SECONDS = 5


def wait_for_model(worker: Worker, error: llm.ModelBusy | llm.ModelUnreachable) -> bool:
    """Park the Task until it is time to try again, and say whether it is parked."""
    waited = worker.history.seconds_without_model
    stranger = isinstance(error, llm.ModelUnreachable) and not steps.any_reply_within(PATIENCE_SECONDS)
    if waited >= (PATIENCE_WITH_A_STRANGER_SECONDS if stranger else PATIENCE_SECONDS):
        raise NeedsHuman(str(error))
    # Each pause is as long as all before it. The jitter keeps Tasks that failed together from returning together.
    pause = min(max(waited, 1), LONGEST_PAUSE_SECONDS) * random.uniform(1, 1.25)
    seconds = round(max(pause, min(getattr(error, "retry_after", None) or 0, PATIENCE_SECONDS)), 2)
    worker.workspace.save_if_possible()
    with transaction.atomic():
        data = {"waiting_for": WaitingFor.TIME, "reason": str(error), "seconds": seconds, "outage": True}
        worker.store([Entry(Step.Kind.WAIT, data)])
        parked = outcomes.park(worker.lease, WaitingFor.TIME, str(error), seconds)
    worker.expect_mail()
    return parked


def wait_for_executor(worker: Worker, error: ExecutorAway) -> bool:
    # The inbox cannot be read before the open call has its result, so mail is no reason to stay.
    return outcomes.park(worker.lease, WaitingFor.MACHINE, str(error), EXECUTOR_PAUSE_SECONDS, despite_mail=True)
