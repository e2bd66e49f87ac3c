"""Save the last edits of a Task that failed or was cancelled, and give its files to a person who takes it over."""

import logging
from contextlib import closing, suppress

from django.db import InterfaceError, OperationalError

from tasks import policy
from tasks.actions import renewal
from tasks.actions.execution import placement
from tasks.actions.tasks import salvage
from tasks.errors import LeaseLost, StorageAway
from tasks.models import Task
from workers.agent.outages import STORAGE_PAUSE_SECONDS
from workers.errors import ExecutorAway, NeedsHuman
from workers.executor.protocol import NO_WORKSPACE, Refusal
from workers.git.forges import Forges
from workers.leases import ActiveLease
from workers.results import handover
from workers.worker import Worker

logger = logging.getLogger(__name__)


def salvage_due(capability: str, forges: Forges) -> None:
    while task := salvage.claim(capability):
        with renewal.renewing(task) as renewed:
            try:
                _salvage(task, ActiveLease(task, policy.current(), renewed), forges)
            except LeaseLost:
                pass
            except (OperationalError, InterfaceError):
                raise
            except Exception:
                logger.exception("The files of Task %s could not be saved; its lease expires, to try again", task.id)


def _salvage(task: Task, active: ActiveLease, forges: Forges) -> None:
    if salvage.is_hopeless(task):
        failure = f"{task.taken_over_by} took it over, but its files could not be read; see the Worker's log."
        return salvage.done(active.lease, task.taken_over_by and failure)
    worker = Worker(active, forges)
    with closing(worker.workspace.remote.client):
        try:
            return _keep_files(worker)
        except StorageAway as error:
            if not salvage.try_later(active.lease, STORAGE_PAUSE_SECONDS):
                failure = f"{task.taken_over_by} could not take it over. {error} Then take it over again."
                salvage.done(active.lease, task.taken_over_by and failure)
            return None


def _keep_files(worker: Worker) -> None:
    task, active = worker.task, worker.active
    worker.workspace.checkpoints.mark_behind()  # Its last calls may have written, and stored no result.
    if task.unsaved:
        _save(worker)
    if task.taken_over_by and not worker.policy.paused:
        return salvage.done(active.lease, handover.hand_over_unfinished(worker))
    if task.repo and not task.is_part:
        with suppress(NeedsHuman):
            handover.store_artifacts(worker, worker.workspace.checkpoints.tree)
    return salvage.done(active.lease)


def _save(worker: Worker) -> None:
    task = worker.task
    if placement.online().filter(name=task.executor_id or "").exists():
        try:
            worker.workspace.save_last()
        except (Refusal, ExecutorAway, NeedsHuman) as error:
            if not task.tries and getattr(error, "code", "") != NO_WORKSPACE:
                raise  # The executor may be restarting, and it has the only copy. The next lease tries once more.
            logger.warning("No last checkpoint of Task %s could be taken: %s", task.id, error)
    worker.active.update(unsaved=False)
