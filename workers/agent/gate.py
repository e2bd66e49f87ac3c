"""Check every model call and tool call against limits, permissions and Approvals, and run the tool calls."""

import itertools
import logging
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from typing import Any

from django.db import Error

from tasks import tracing
from tasks.actions.execution import artifacts, commands
from tasks.actions.governance.approvals import Cause, Reach
from tasks.actions.governance.metering import OutOfQuota
from tasks.actions.tasks import inbox
from tasks.errors import Forbidden, LeaseLost, Refused, StorageAway
from tasks.models import Permission, Role
from tasks.steps import ResultStep, StepData
from tasks.text.redaction import hide_credentials, hide_tokens
from workers import approvals, breakers, effects
from workers.agent import images
from workers.context import prompts
from workers.errors import ApprovalRequired, CallDeferred, ExecutorAway, NeedsHuman
from workers.executor.protocol import Refusal
from workers.llm import Call, Model, ToolSchema
from workers.permissions import Ruling
from workers.results import handover, speculation
from workers.tool_results import ErrorClass, Result, ToolError
from workers.tools import finder, registry
from workers.tools.base import Context, Risk, Tool
from workers.tools.mcp import listings
from workers.worker import Worker

MOST_AT_ONCE = 8
INLINE_CHARACTERS, HEAD_CHARACTERS, TAIL_CHARACTERS = 32_000, 12_000, 4_000

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class CallOutcome:
    """A call's Steps, and a function to run in the transaction that stores them."""

    steps: list[StepData]
    then: Callable[[], bool | None] | None


def admit_model_call(worker: Worker) -> None:
    task = worker.task
    if task.model_calls >= task.max_steps:
        raise NeedsHuman(f"It reached its cap of {task.max_steps:,} steps; resume it to allow more.")
    if task.max_tokens and task.tokens >= task.max_tokens:
        raise NeedsHuman(f"It reached its cap of {task.max_tokens:,} tokens; resume it to allow more.")


def offered(worker: Worker) -> list[Tool]:
    """Return the tools that this Task's model may call."""
    listings.fetch_missing(worker)
    return registry.callable_by(worker)


def listed(worker: Worker, tools: list[Tool], model: Model) -> list[ToolSchema]:
    """Return the list of tools for a request. If some are left out, it has the two that find and call those."""
    return finder.schemas_for(tools, worker.transcript.window_of(model), refused=worker.transcript.tools_refused)


def run_next(worker: Worker) -> list[CallOutcome]:
    """Run the reply's next call, or its next calls at once if they only read."""
    calls = [finder.meant(worker, call) for call in worker.state.turn.unanswered[:MOST_AT_ONCE]]
    if not calls:
        return [_run(worker, _implied_call(worker))]
    reads = list(itertools.takewhile(partial(_only_reads, worker), calls))
    if len(reads) < 2 or calls[0].id == worker.state.inherited_call:
        return [_run(worker, calls[0])]
    with ThreadPoolExecutor(len(reads)) as pool:
        return list(pool.map(tracing.carried(partial(_run, worker)), reads))


def _implied_call(worker: Worker) -> Call:
    """Return the call that a reply with only text stands for: `wait` if something is pending, or else `finish`."""
    # A Command that ended during the model call is no longer open, but its result is still in the inbox.
    if commands.any_open(worker.task.id) or worker.has_open_graph or inbox.has_mail(worker.task.id):
        return Call("", "wait", {})
    return Call("", "finish", {"summary": worker.state.turn.words})


def _only_reads(worker: Worker, call: Call) -> bool:
    """Say whether a call can run in parallel: it only reads, and cannot make the Task wait as only the first may."""
    tool = registry.available(worker.policy).get(call.name)
    if tool is None or tool.risk != Risk.READ or tool.ends_turn or worker.budget.limits(f"calls:{tool.name}"):
        return False
    return all(tool.rule(role) == Permission.ALLOW for role in worker.task.roles)


def _run(worker: Worker, call: Call) -> CallOutcome:
    tool = None
    try:
        tool, context, arguments = _admit(worker, call)
        with tracing.using(tool.name, call.id, ApprovalRequired, CallDeferred) as span:
            result = _behind_breaker(tool, context, arguments)
            span.error = result.error or ""
    except ApprovalRequired as required:
        worker.workspace.save_before_parking()
        return CallOutcome([], approvals.request(worker, call, required, handover.current_diff(worker)))
    except CallDeferred as deferred:
        return CallOutcome([], deferred.wait)
    except Refused as refusal:
        result = Result(
            str(refusal), error=ErrorClass.PERMISSION if isinstance(refusal, Forbidden) else ErrorClass.INPUT
        )
    except ToolError as error:
        result = Result(str(error), error=error.error_class)
    except Refusal as refusal:
        result = Result(str(refusal), error=ErrorClass.of(refusal.code))
    except (LeaseLost, NeedsHuman, ExecutorAway, StorageAway, OutOfQuota, Error):
        raise
    except Exception as error:
        logger.exception("The tool %s failed in Task %s", call.name, worker.task.id)
        result = Result(f"The tool failed: {error!r}", error=ErrorClass.TOOL)

    if tool:
        worker.budget.note_call(tool.name)
    shown, unshown = images.keep(worker, call.id, result.images)
    text = hide_tokens(result.text) if result.data.get("untrusted") else result.text
    text = "\n".join([_spill_if_long(worker, call, text), *unshown])
    text = prompts.result_text(text, result.error, restored=worker.task.restored)
    data = {**result.data, "images": [vars(image) for image in shown]} if shown else result.data
    data = {**data, "restored": True} if worker.task.restored else data
    steps = [_step(call, Result(text, result.error, data), tool), *result.steps]
    if why := prompts.say("not_run", after=call.name) if tool and tool.ends_turn else result.skips_rest:
        skipped = Result(why, error=ErrorClass.INPUT)
        steps[1:1] = [_step(later, skipped, None) for later in worker.state.turn.unanswered[1:]]
    return CallOutcome(steps, result.then)


def _spill_if_long(worker: Worker, call: Call, text: str) -> str:
    if len(text) <= INLINE_CHARACTERS:
        return text
    reference, text = artifacts.spill(worker.task.id, call.id or call.name, text), hide_credentials(text)
    head, tail = text[:HEAD_CHARACTERS], text[-TAIL_CHARACTERS:]
    return prompts.say("too_long", head=head, tail=tail, characters=len(text) - len(head + tail), reference=reference)


def _behind_breaker(tool: Tool, context: Context, arguments: dict[str, Any]) -> Result:
    """Run the tool behind its circuit breaker. Only its own or its service's faults count, not a sandbox's."""
    name = f"tool {tool.name} in {context.worker.task.project}"
    if last := breakers.error_if_open(name):
        raise ToolError(ErrorClass.ENVIRONMENT, prompts.say("tool_rests", name=tool.name, error=last))
    try:
        result = tool.function(context, **arguments)
    except ToolError as error:
        if error.error_class in (ErrorClass.TOOL, ErrorClass.ENVIRONMENT):
            breakers.record_failure(name, error)
        raise
    breakers.record_success(name)
    return result


def _admit(worker: Worker, call: Call) -> tuple[Tool, Context, dict[str, Any]]:
    """Return the tool, its Context and the validated arguments, or raise if the call may not run now."""
    tools = registry.available(worker.policy)
    tool = tools.get(call.name) or finder.TOOLS.get(call.name)
    tool = tool if tool and tool.needs(worker) else None
    # An implied call has no id. It is `wait` or `finish`, which no Role can deny.
    if tool is None or (call.id and tool.is_denied(worker)):
        names = [each.name for each in listed(worker, offered(worker), worker.model)]
        if tool is None:
            raise ToolError(ErrorClass.INPUT, prompts.say("unknown_tool", name=call.name, tools=names))
        raise ToolError(ErrorClass.PERMISSION, prompts.say("denied_tool", name=call.name, tools=names))
    if call.flaw:
        raise ToolError(ErrorClass.INPUT, call.flaw)
    if _has_unread_restore(worker, tool, call):
        raise ToolError(ErrorClass.INPUT, prompts.say("not_run_after_restore"))
    arguments = tool.read(call.arguments)
    rulings = tool.rulings(Context(worker, call.id), arguments)
    if call.id and (denial := next((each for _, each in rulings if each.permission == Permission.DENY), None)):
        raise ToolError(ErrorClass.PERMISSION, prompts.say("denied_call", name=tool.name, match=denial.match))
    was_approved = approvals.check_earlier_request(worker)
    causes = _causes(worker, tool, rulings)
    if not tool.hands_over:
        approvals.require(worker, causes)
    # A tool is called again after its Effect, its Command or its own Approval, and that still counts as one call.
    is_repeat = was_approved and tool.hands_over
    if worker.budget.limits(f"calls:{tool.name}") and not is_repeat and not _has_begun(worker, call):
        worker.budget.count_call(tool.name)
    return tool, Context(worker, call.id, causes if tool.hands_over else (), tools), arguments


def _has_unread_restore(worker: Worker, tool: Tool, call: Call) -> bool:
    """Say whether the model made this call for files that have been restored since."""
    # The Worker that restored them for this very call died before it could store the refusal.
    is_untold = worker.task.restored and worker.workspace.checkpoints.may_be_behind
    return worker.state.turn.has_restore or (is_untold and tool.hands_over and not _has_begun(worker, call))


def _has_begun(worker: Worker, call: Call) -> bool:
    return effects.is_written(worker) or bool(commands.find(worker.task.id, call.id))


def _causes(worker: Worker, tool: Tool, rulings: list[tuple[Role, Ruling]]) -> list[Cause]:
    """Return the reasons why the call needs approval."""
    causes = speculation.admit_outward(worker) if tool.risk in (Risk.OUTWARD, Risk.IRREVERSIBLE) else []
    # An irreversible call needs approval each time, whatever the Role says.
    if irreversible := tool.risk == Risk.IRREVERSIBLE:
        causes.append(Cause(f"{tool.name} cannot be undone, so it needs approval each time.", Reach.IRREVERSIBLE))
    for role, ruling in rulings:
        if ruling.permission == Permission.APPROVE and (ruling.match or not irreversible):
            text = f"{tool.name}{ruling.match and f' with the {ruling.match}'} needs approval in the Role {role}."
            causes.append(Cause(text, Reach.CALL if irreversible else Reach.GRANTABLE))
    # Add what `shell` would ask for next, so that a person is asked only once.
    return [*causes, *approvals.causes_to_run(worker)] if causes and tool.name == "shell" else causes


def _step(call: Call, result: Result, ran: Tool | None) -> ResultStep:
    return ResultStep(call.id or None, call.name, ran.risk if ran else None, result.error, result.text, result.data)
