"""The Worker loop. What it does next follows from the stored history alone, so resuming is the same as going on."""

import logging
import time
from contextlib import ExitStack
from dataclasses import asdict, replace

from django.db import InterfaceError, OperationalError, transaction

from tasks import tracing
from tasks.actions.execution import task_leases
from tasks.actions.execution.steps import Entry, Spend
from tasks.actions.governance.metering import OutOfQuota
from tasks.actions.tasks import outcomes, pull_requests
from tasks.errors import LeaseLost, StorageAway
from tasks.models import Step
from workers import leases, llm
from workers.agent import context_budget, gate, images, outages, rollback, workflow_runner
from workers.context import prompts
from workers.errors import ExecutorAway, NeedsHuman
from workers.git.forges import Forges
from workers.llm import model_calls
from workers.results import child_merges, handover, speculation
from workers.tools.mcp import sessions
from workers.worker import Worker

MOST_BAD_REPLIES = 4

logger = logging.getLogger(__name__)


def work(capability: str, forges: Forges) -> None:
    """Answer a wake-up: work on due Tasks until there are none."""
    try:
        while True:
            with leases.claim(capability) as hold:
                if hold is None:
                    return
                with tracing.working(hold.task), ExitStack() as at_end:
                    _work_on(hold, forges, at_end)
                sessions.close_if_ended(hold.task.id)
    except (OperationalError, InterfaceError) as error:
        logger.warning("Lost the database; the sweep will queue any Task that was held again: %s", error)


def _work_on(hold: leases.ActiveLease, forges: Forges, at_end: ExitStack) -> None:
    try:
        worker = Worker(hold, forges)
        at_end.callback(worker.budget.flush)
        while _advance(worker):
            if leases.stopping():
                task_leases.release(hold.lease)
                return
            if worker.policy.paused:
                worker.workspace.save_if_possible()
                task_leases.release(hold.lease, "Everything is paused.")
                return
            if speculation.must_give_way(worker):
                worker.workspace.save_if_possible()
                task_leases.release(hold.lease, "Work that was asked for needs its Worker.")
                return
    except (NeedsHuman, llm.ModelError) as error:
        worker.workspace.save_if_possible()
        outcomes.escalate(hold.lease, str(error))
    except (LeaseLost, OperationalError, InterfaceError):
        raise
    except Exception as error:
        logger.exception("Task %s met an error of ours", hold.task.id)
        outcomes.escalate(hold.lease, f"Its Worker met an internal error ({error!r}); the Worker's log has more.")


def _advance(worker: Worker) -> bool:
    """Take one step, and say whether the Task is still this Worker's."""
    started = time.monotonic()
    try:
        if worker.task.merged or worker.history.merged:
            pull_requests.end_merged(worker.lease)
            return False
        if worker.task.rolling_back:
            rollback.roll_back(worker)
        if worker.task.taken_over_by:
            handover.to_a_person(worker)
            return False
        if not worker.history.length and not workflow_runner.begin(worker):
            return False
        if worker.history.awaits_results:
            return _act(worker)
        worker.read_inbox()
        if worker.history.graph_ended:
            child_merges.take_in_children(worker)
        if workflow_runner.needs_no_model(worker):
            return workflow_runner.go_on(worker)
        if not worker.history.merged:
            _think(worker)
    except (llm.ModelBusy, llm.ModelUnreachable) as error:
        return not outages.wait_for_model(worker, error, time.monotonic() - started)
    except OutOfQuota as lack:
        return not outages.wait_for_quota(worker, lack)
    except StorageAway as error:
        return not outages.wait_for_storage(worker, error)
    except ExecutorAway as error:
        return not outages.wait_for_executor(worker, error)
    return True


def _think(worker: Worker) -> None:
    gate.admit_model_call(worker)
    worker.workspace.save_soon()
    if worker.history.unshown_images:
        images.show_attached(worker)
    reply, model = _ask(worker)
    entries = [Entry(Step.Kind.REPLY, {**asdict(reply), "model": model.name})]
    if reply.flaw in ("empty", "markup", "cut"):
        entries.append(prompts.note(f"{reply.flaw}_reply"))
    worker.store(entries, Spend(model_calls=1, **asdict(reply.usage)))
    if reply.flaw == "refused":
        raise NeedsHuman(f"{reply.warning} Tell the Task what to do differently, or give its Role another model.")
    if worker.history.bad_replies >= MOST_BAD_REPLIES:
        raise NeedsHuman(f"{MOST_BAD_REPLIES} replies in a row could not be used. {reply.complaint(model)}")


def _ask(worker: Worker) -> tuple[llm.Reply, llm.Model]:
    system = prompts.system_text(worker.task, worker.policy.instructions(worker.task.project_id))
    fixed = llm.Request(system, (), [tool.schema for tool in gate.offered(worker)], cache_key=worker.task.id)
    history, fallback_fold = worker.history, None

    def request_for(model: llm.Model) -> llm.Request:
        nonlocal fallback_fold
        fold, items = context_budget.fold_for(worker, model, fixed), history.items
        # A fallback may be down too, so the history is folded for it only once it has answered.
        fallback_fold = fold if model.name != worker.model.name else None
        if fold and not fallback_fold:
            worker.store(*fold.step)
        messages = [item.message for item in (fold.fold.of(items) if fold else items)]
        known = 0 if fold else history.most_tokens
        return replace(fixed, messages=messages, call_prefix=f"call_{history.length + 1}", known_tokens=known)

    # Each refusal shrinks the window or removes a part, so this ends.
    while True:
        try:
            answer = model_calls.ask(worker.model, request_for, worker.policy, worker.budget, alive=worker.hold.check)
        except llm.ContextOverflow as overflow:
            context_budget.shrink_window(worker, overflow.model, fixed)
        except llm.PartRefused as error:
            worker.store([Entry(Step.Kind.NOTE, {"cause": f"refused_{error.part}", "text": "", "reason": str(error)})])
        else:
            if fallback_fold:
                worker.store(*fallback_fold.step)
            return answer


def _act(worker: Worker) -> bool:
    done = gate.run_next(worker)
    entries = [entry for each in done for entry in each.entries]
    thens = [each.then for each in done if each.then]
    if not thens:
        worker.store(entries)
        return True
    with transaction.atomic():
        if entries:
            worker.store(entries)
        left = any([then() for then in thens])  # noqa: C419 (each must run)
    worker.expect_mail()
    return not left
