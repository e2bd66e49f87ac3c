"""The Worker loop: call the model, run its tool calls, repeat.

The next action depends only on the stored Steps, so resuming after a crash needs no special code.
"""

import logging
import time
from contextlib import ExitStack
from dataclasses import replace

from django.db import InterfaceError, OperationalError, transaction

from tasks import tracing
from tasks.actions.execution import task_leases
from tasks.actions.governance.metering import OutOfQuota
from tasks.actions.tasks import outcomes, pull_requests
from tasks.errors import LeaseLost, StorageAway
from tasks.steps import NoteStep, StepData
from workers import leases, llm
from workers.agent import context_budget, gate, images, outages, rollback, salvage, trial, workflow_runner
from workers.context import prompts, window
from workers.errors import ExecutorAway, NeedsHuman
from workers.executor.protocol import Refusal
from workers.git.forges import Forges
from workers.llm import model_calls
from workers.results import base_checks, child_merges, handover, speculation
from workers.shares import of_this_pool
from workers.tools import registry
from workers.tools.mcp import sessions
from workers.worker import Worker

MOST_BAD_REPLIES = 4

logger = logging.getLogger(__name__)


def work(capability: str, forges: Forges) -> None:
    """Work on due Tasks until there are none."""
    also: list[str] = []
    try:
        while True:
            if not leases.stopping():
                salvage.salvage_due(capability, forges)
            with leases.claim(capability, also) as active:
                if active is None:
                    return
                with tracing.working(active.task), ExitStack() as at_end:
                    _work_on(active, forges, at_end)
                sessions.close_if_ended(active.task.id)
            # A freed place is open to all of the pool's queues, or a backlog on one would keep the others waiting.
            also = of_this_pool.capabilities
    except (OperationalError, InterfaceError) as error:
        logger.warning("Lost the database; the sweep will queue this thread's Task again: %s", error)


def _work_on(active: leases.ActiveLease, forges: Forges, at_end: ExitStack) -> None:
    try:
        worker = Worker(active, forges)
        at_end.callback(worker.budget.flush)
        at_end.callback(worker.workspace.remote.client.close)
        while _advance(worker):
            if leases.stopping():
                task_leases.release(active.lease)
                return
            if (paused := worker.policy.paused) or speculation.must_give_way(worker):
                worker.workspace.save_if_possible()
                reason = "Everything is paused." if paused else "Work that was asked for needs its Worker."
                task_leases.release(active.lease, reason)
                return
    except (NeedsHuman, llm.ModelError) as error:
        worker.workspace.save_if_possible()
        outcomes.escalate(active.lease, str(error))
    except (LeaseLost, OperationalError, InterfaceError):
        raise
    except Exception as error:
        logger.exception("Task %s met an internal error", active.task.id)
        outcomes.escalate(active.lease, f"Its Worker met an internal error ({error!r}); the Worker's log has more.")


def _advance(worker: Worker) -> bool:
    """Take one step. Return False if the Task has stopped running."""
    started = time.monotonic()
    try:
        if worker.task.merged or worker.state.pull_request_merged:
            pull_requests.end_merged(worker.lease)
            return False
        if worker.task.rolling_back:
            rollback.roll_back(worker)
        if worker.task.taken_over_by:
            handover.give_to_person(worker)
            return False
        if not worker.state.last_step and not workflow_runner.begin(worker):
            return False
        base_checks.keep_up(worker)
        if worker.state.turn.is_open:
            return _run_tools(worker)
        worker.read_inbox()
        if worker.task.checks_only:
            return trial.run(worker)
        if worker.state.children.to_merge:
            child_merges.merge_children(worker)
        if workflow_runner.needs_no_model(worker):
            return workflow_runner.advance(worker)
        if not worker.state.pull_request_merged:
            _call_model(worker)
    except (llm.ModelBusy, llm.ModelUnreachable) as error:
        return not outages.wait_for_model(worker, error, time.monotonic() - started)
    except OutOfQuota as error:
        return not outages.wait_for_quota(worker, error)
    except StorageAway as error:
        return not outages.wait_for_storage(worker, error)
    except ExecutorAway as error:
        return not outages.wait_for_executor(worker, error)
    except Refusal as refusal:
        return not outages.start_step_again(worker, refusal)
    return True


def _call_model(worker: Worker) -> None:
    gate.admit_model_call(worker)
    if worker.task.restored:
        worker.store([NoteStep("restored", prompts.say("restored"))])
        worker.workspace.after_results()
    worker.workspace.save_soon()
    if worker.transcript.unshown_images:
        images.show_attached(worker)
    reply, model = _ask(worker)
    steps: list[StepData] = [replace(reply, model=model.name)]
    if reply.flaw in ("empty", "markup", "cut"):
        steps.append(NoteStep(f"{reply.flaw}_reply", prompts.say(f"{reply.flaw}_reply")))
    worker.store(steps, reply.usage)
    if reply.flaw == "refused":
        raise NeedsHuman(f"{reply.warning} Tell the Task what to do differently, or give its Role another model.")
    if worker.state.tries.bad_replies >= MOST_BAD_REPLIES:
        raise NeedsHuman(f"{MOST_BAD_REPLIES} replies in a row could not be used. {reply.complaint(model)}")


def _ask(worker: Worker) -> tuple[llm.Reply, llm.Model]:
    system = prompts.system_text(worker.task, worker.policy.instructions(worker.task.project_id))
    tools, transcript, fallback_fold = gate.offered(worker), worker.transcript, None

    def fixed_for(model: llm.Model) -> llm.Request:
        return llm.Request(system, (), gate.listed(worker, tools, model), cache_key=worker.task.id)

    def request_for(model: llm.Model) -> llm.Request:
        nonlocal fallback_fold
        fixed, items, known, fallback_fold = fixed_for(model), transcript.items, transcript.most_tokens, None
        if needed := context_budget.fold_for(worker, model, fixed):
            fold, usage = needed
            items, known = window.folded(items, fold), 0
            if model.name == worker.model.name:
                worker.store([fold], usage)
            else:  # A fallback may be down too, so its fold is stored only once it has answered.
                fallback_fold = [fold], usage
        messages, call_prefix = [item.message for item in items], f"call_{worker.state.last_step + 1}"
        return replace(fixed, messages=messages, call_prefix=call_prefix, known_tokens=known)

    # Each refusal shrinks the window or removes a part, so this ends.
    while True:
        try:
            answer = model_calls.ask(worker.model, request_for, worker.policy, worker.budget, alive=worker.active.check)
        except llm.ContextOverflow as overflow:
            context_budget.shrink_window(worker, overflow.model, fixed_for(overflow.model))
        except llm.PartRefused as error:
            worker.store([NoteStep(f"refused_{error.part}", reason=str(error))])
        except llm.ToolsRefused as error:
            if transcript.tools_refused or all(registry.is_built_in(tool.name) for tool in tools):
                raise
            worker.store([NoteStep("refused_tools", reason=str(error))])
        else:
            if fallback_fold:
                worker.store(*fallback_fold)
            return answer


def _run_tools(worker: Worker) -> bool:
    """Run the next calls and store their results. Return False if the Task has stopped running."""
    done = gate.run_next(worker)
    steps = [step for each in done for step in each.steps]
    thens = [each.then for each in done if each.then]
    if not thens:
        worker.store(steps)
        worker.workspace.after_results()
        return True
    worker.budget.flush()  # So the Meters are right by the time that the Task is seen to stop.
    with transaction.atomic():
        if steps:
            worker.store(steps)
            worker.workspace.after_results()
        left = any([then() for then in thens])  # noqa: C419 (each must run)
    worker.expect_mail()
    return not left
