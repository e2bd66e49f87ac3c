"""The tools that finish a Task, talk to people, wait and subscribe."""

from functools import partial
from typing import Annotated, Any

from pydantic import Field, WithJsonSchema

from tasks import limits
from tasks.actions.execution import artifacts, commands
from tasks.actions.graphs import scheduler
from tasks.actions.routing import subscriptions
from tasks.actions.tasks import inbox, outcomes, pull_requests
from tasks.models import Step
from tasks.states import WaitingFor
from tasks.steps import WaitStep
from tasks.text import references
from tasks.text.redaction import redact
from tasks.text.templates import render_macro
from workers.context import prompts
from workers.results import commit_messages, finishing
from workers.results.self_report import Finding, SelfReport
from workers.tool_results import ErrorClass, Result, ToolError
from workers.tools.base import Context, Risk, tool
from workers.worker import Worker

LONGEST_WAIT_SECONDS = 30 * 24 * 3600
CHILD_SECONDS, CHILD_SUBSCRIBED_SECONDS = 30, 3600
_CHILD_WAITS = "It waits for a message, though not for long, as its parent waits for it."

Lines = Annotated[list[Annotated[str, Field(max_length=1000)]], Field(max_length=30)]
Words = Annotated[str, Field(min_length=1, max_length=limits.MESSAGE_CHARACTERS)]


@tool(Risk.READ, ends_turn=True, hands_over=True)
def finish(
    context: Context,
    summary: str,
    output: Annotated[Any, WithJsonSchema({"type": "object", "description": "Data, if the goal asks for it."})] = None,
    decisions: Annotated[Lines | None, Field(description="Choices that you made alone.")] = None,
    unverified: Lines | None = None,
    findings: Annotated[list[Finding] | None, Field(max_length=50)] = None,
    commit_message: Annotated[str, Field(description="For changes that you have not committed.")] = "",
) -> Result:
    """End the Task. Running commands are stopped, then the checks run on your files; if one fails, you get its output.
    The summary is all that the person reads: what you found, what you changed, and what you could not do or verify."""
    self_report = SelfReport(decisions or [], unverified or [], findings or [])
    summary = artifacts.fit_summary(context.worker.task.id, summary)
    words = commit_messages.Words(commit_message.strip(), body=summary)
    return finishing.finish(context.worker, words, output, self_report, context.causes)


@tool(Risk.READ, ends_turn=True)
def ask(context: Context, question: Words) -> Result:
    """Ask the person one question, and sleep until they answer. Give the choices, and the one that you would take."""
    return _park(context, WaitingFor.PERSON, question, None, prompts.say("asked"))


@tool(Risk.READ)
def report(context: Context, text: Words) -> Result:
    """Log a finding or a change of plan for people who look in. It needs no answer, and you go on."""
    context.worker.active.update(progress=redact(text, context.worker.task.project_id))
    return Result(prompts.say("reported"), data={"text": text})


@tool(Risk.READ, ends_turn=True)
def wait(context: Context, seconds: Annotated[float | None, Field(ge=0, le=LONGEST_WAIT_SECONDS)] = None) -> Result:
    """Sleep until something arrives, such as a command's result or a message, or until `seconds` have passed."""
    if commands.any_open(context.worker.task.id):
        waiting_for, reason = WaitingFor.COMMAND, "A command is running."
    elif context.worker.has_open_graph:
        waiting_for, reason = WaitingFor.CHILD, "Its children are at work."
    elif seconds is not None:
        waiting_for, reason = WaitingFor.TIME, f"It waits for {seconds:g} s."
    elif undone := _unfinished_parts(context.worker):
        raise ToolError(ErrorClass.INPUT, prompts.say("nothing_to_wait_for", parts=undone))
    elif context.worker.task.parent_id and not pull_requests.is_in_review(context.worker.task.id):
        return _wait_as_a_child(context)
    else:
        waiting_for, reason = WaitingFor.EVENT, "It waits for a message."
    return _park(context, waiting_for, reason, seconds, prompts.say("waited"))


@tool(Risk.READ)
def subscribe(context: Context, subject: Annotated[str, Field(max_length=limits.SUBJECT_CHARACTERS)]) -> Result:
    """Get each later event about a subject as a message, such as those of the pull request forge:acme/shop#12."""
    subscriptions.subscribe(context.worker.lease, subject)
    return Result(prompts.say("subscribed", subject=subject))


@tool(Risk.READ)
def hand_back(
    context: Context,
    reason: Words,
    message: Annotated[str, Field(coerce_numbers_to_str=True, description="Its number; by default the latest.")] = "",
) -> Result:
    """Send a message that is not this Task's business back to the Router, which finds it another place. You go on."""
    found = subscriptions.message_to_hand_back(context.worker.task.id, message)
    return Result(
        prompts.say("handed_back"), then=partial(subscriptions.hand_back, context.worker.lease, found, reason)
    )


def _wait_as_a_child(context: Context) -> Result:
    """Wait for a limited time, because the parent is waiting and nobody has been asked for a message."""
    worker, task = context.worker, context.worker.task
    latest = task.steps.filter(kind__in=[Step.Kind.WAIT, Step.Kind.MESSAGE]).order_by("-number").first()
    if latest and isinstance(step := latest.typed, WaitStep) and step.reason == _CHILD_WAITS:
        fail = partial(outcomes.fail, worker.lease, "It kept waiting for a message that nobody sent.")
        return Result(prompts.say("waited"), then=fail)
    follows_something = task.subscriptions.exclude(subject=references.task_subject(task.id)).exists()
    seconds = CHILD_SUBSCRIBED_SECONDS if follows_something else CHILD_SECONDS
    return _park(context, WaitingFor.EVENT, _CHILD_WAITS, seconds, render_macro("prompts/child_notes.j2", "wait_ends"))


def _unfinished_parts(worker: Worker) -> list[str]:
    """Return the children that only this Task can restart, once it has read all messages about them."""
    is_up_to_date = worker.state.children.exist and not inbox.has_mail(worker.task.id)
    return scheduler.unfinished(worker.task.id) if is_up_to_date and not pull_requests.of(worker.task.id) else []


def _park(context: Context, waiting_for: WaitingFor, reason: str, seconds: float | None, text: str) -> Result:
    worker = context.worker
    worker.workspace.save_before_parking()
    step = WaitStep(waiting_for, reason, seconds)
    return Result(text, steps=[step], then=partial(outcomes.park, worker.lease, waiting_for, reason, seconds))
