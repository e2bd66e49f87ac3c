"""Learn how the checks end on a Task's base: from another Task's run, beside the model's work, or at `finish`."""

import hashlib
import json
import logging
import threading
import time
from collections.abc import Collection
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass

from tasks.actions.execution import base_runs
from tasks.errors import LeaseLost
from tasks.models import Executor, Isolation
from tasks.steps import CheckStep, NoteStep, Phase
from workers.context import prompts
from workers.executor.inside.git import EMPTY_TREE
from workers.executor.protocol import BASE, CHECK, Refusal
from workers.results import check_runs
from workers.worker import Worker

POLL_SECONDS = 0.25

logger = logging.getLogger(__name__)

# The runs that this process may make before any Task needs their results.
_early = threading.Semaphore(4)

Results = dict[str, list[CheckStep]]


@dataclass(frozen=True)
class _Batch:
    """Checks that run in one workspace, where each sees the ignored files that the earlier ones left."""

    key: str
    tree: str
    commands: list[str]


def keep_up(worker: Worker) -> None:
    """Between two steps: tell the model which checks are known to fail, and start those that nobody has run."""
    task, state = worker.task, worker.state
    if state.files.base_tree == EMPTY_TREE or not (state.last_step == 1 or state.files.last_write):
        return
    if not (batches := _unknown(worker, task.all_checks)) or (worker.base_run and not worker.base_run.done()):
        return
    known = _known(worker, batches)
    if not state.turn.is_open and (runs := [run for results in known.values() for run in results]):
        red = [run for run in runs if not run.passed and not worker.model.constrained]
        worker.store([*runs, *([NoteStep("red_base", prompts.say("red_base", runs=red))] if red else [])])
    if state.files.last_write and not worker.base_run:
        _start(worker, [batch for batch in batches if batch.key not in known], _early)


def start(worker: Worker, commands: Collection[str]) -> None:
    """Run what is unknown of these checks in the background, if that can be done."""
    if (batches := _unknown(worker, commands)) and (not worker.base_run or worker.base_run.done()):
        known = _store_known(worker, batches)
        _start(worker, [batch for batch in batches if batch.key not in known], threading.Semaphore())


def results(worker: Worker, commands: Collection[str]) -> dict[str, CheckStep]:
    """Return how each check ends on the base. It waits for whoever runs them, or runs them."""
    deadline = time.monotonic() + check_runs.CHECK_SECONDS
    while batches := _unknown(worker, commands):
        if worker.base_run:
            worker.base_run.result()
        known = _store_known(worker, batches)
        for batch in (each for each in batches if not known.get(each.key)):
            if time.monotonic() > deadline:  # The others' runs keep being stopped.
                worker.store(list(check_runs.run(worker, Phase.BEFORE, batch.commands, batch.tree)))
            elif batch.key not in known and (runs := _run(worker, batch, CHECK)):
                worker.store(runs)
            else:
                worker.active.check()
                time.sleep(POLL_SECONDS)
    return worker.state.checks(Phase.BEFORE, worker.state.files.base_tree)


def forget_reused(worker: Worker, commands: Collection[str]) -> None:
    """Have these checks run on the base again if their results are an earlier Task's, as the world may have changed."""
    runs = worker.state.checks(Phase.BEFORE, worker.state.files.base_tree)
    if reused := [command for command in commands if command in runs and runs[command].reused]:
        for command in reused:
            del runs[command]
        base_runs.forget([batch.key for batch in _unknown(worker, reused)], before=worker.task.created_at)


def _unknown(worker: Worker, commands: Collection[str]) -> list[_Batch]:
    """The Project's checks run apart from the Task's own, which could otherwise change what other Tasks are told."""
    task, tree = worker.task, worker.state.files.base_tree
    shared = list(dict.fromkeys(task.repository.checks))
    own = [each for each in dict.fromkeys([*task.checks, *commands]) if each not in shared]
    missing = set(commands).difference(worker.state.checks(Phase.BEFORE, tree))
    return [_Batch(_key(worker, each), tree, each) for each in (shared, own) if missing.intersection(each)]


def _key(worker: Worker, commands: list[str]) -> str:
    task, project, tree = worker.task, worker.task.project, worker.state.files.base_tree
    is_personal = task.thread.private and (task.setup or task.toolchain or commands[0] not in task.repository.checks)
    owner = task.id if tree == EMPTY_TREE else task.thread_id if is_personal else ""
    place = task.machine_id, sorted(task.role.labels), task.no_sandbox, task.lent_toolchain, task.network
    settings = project.env, project.services, project.hosts, project.memory_mb, project.processes
    facts = project.id, owner, task.repo, tree, commands, task.setup_command, place, settings
    return hashlib.sha256(json.dumps(facts, sort_keys=True).encode()).hexdigest()


def _known(worker: Worker, batches: list[_Batch]) -> Results:
    """Return the kept results, and those of this lease's finished run, which may not be fit to keep."""
    own = worker.base_run.result() if worker.base_run else {}
    keys = [batch.key for batch in batches]
    return base_runs.look_up(worker.task, keys) | {key: own[key] for key in keys if key in own}


def _store_known(worker: Worker, batches: list[_Batch]) -> Results:
    known = _known(worker, batches)
    if runs := [run for results in known.values() for run in results]:
        worker.store(runs)
    return known


def _start(worker: Worker, batches: list[_Batch], slots: threading.Semaphore) -> None:
    """Run checks in a thread, which ends with the lease. The executor goes on with them while a Command is open."""
    task = worker.task
    # Only bubblewrap gives each workspace its own loopback and /tmp. Such a run never needs an Approval, either.
    isolated = Executor.objects.filter(name=task.executor_id or "", isolation=Isolation.BUBBLEWRAP)
    if batches and task.files_in_place and not task.no_sandbox and isolated.exists() and slots.acquire(blocking=False):
        thread = ThreadPoolExecutor(1, "base checks")
        worker.base_run = thread.submit(_run_beside, worker, batches)
        worker.base_run.add_done_callback(lambda _: slots.release())
        thread.shutdown(wait=False)


def _run_beside(worker: Worker, batches: list[_Batch]) -> Results:
    found = {}
    try:
        for batch in batches:
            for _ in range(2):  # The run that it rejoins may have been stopped while the Task waited.
                with suppress(Refusal):
                    found[batch.key] = _run(worker, batch, BASE)
                    break
    except LeaseLost:
        pass
    except Exception as error:  # `results` runs what is missing, and reports an error that lasts.
        logger.warning("The checks could not run early on the base of Task %s: %r", worker.task.id, error)
    return {key: runs for key, runs in found.items() if runs}


def _run(worker: Worker, batch: _Batch, workspace: str) -> list[CheckStep]:
    """Run the checks and keep their results. Return nothing if another Task has come first."""
    if not (attempt := base_runs.claim(worker.lease, batch.key)):
        return []
    # The checks of a change take the CHECK workspace over, so a run there cannot be rejoined.
    id = attempt if workspace == BASE else ""
    try:
        runs = list(check_runs.run(worker, Phase.BEFORE, batch.commands, batch.tree, workspace=workspace, id=id))
    except LeaseLost:
        raise
    except Exception:
        base_runs.end(batch.key, attempt, [])
        raise
    # The Project may have been edited during the run.
    base_runs.end(batch.key, attempt, runs if _key(worker, batch.commands) == batch.key else [])
    return runs
