"""Carry out one of the Router's decisions, with only the rights of its Events' authors."""

from dataclasses import replace

from superagent.ingest import dispatch, rules
from superagent.ingest.authorization import Authority
from superagent.notifications import phrases
from superagent.router.decisions import Action, Decision
from tasks import limits
from tasks.actions import events
from tasks.actions.outbox import notices
from tasks.actions.tasks import cancel_retry, pausing
from tasks.errors import Forbidden
from tasks.models import Autonomy, Event, Notice, Project, Task, Verdict

_STEERING = {
    Action.CANCEL: (cancel_retry.cancel, Verdict.CANCELLED),
    Action.PAUSE: (pausing.pause, Verdict.PAUSED),
    Action.RESUME: (pausing.resume, Verdict.RESUMED),
}


def carry_out(decision: Decision, authority: Authority) -> None:
    match decision.action:
        case Action.IGNORE:
            set_verdict(decision, Verdict.IGNORED, decision.reason or "The Router saw nothing to do.")
        case Action.REPLY:
            _reply(decision)
        case Action.START:
            _start(decision, authority)
        case _:
            _steer(decision, authority)


def lead_event(decision: Decision) -> Event:
    """Return the Event that gets the answer, and whose author is the actor."""
    return next((event for event in decision.events if event.asks), decision.events[0])


def set_verdict(decision: Decision, verdict: Verdict, reason: str, task: Task | None = None) -> None:
    for event in decision.events:
        # An Event with two decisions keeps the verdict that led to a Task.
        if task or not event.task_id:
            events.decide(event, verdict, reason, task)


def _require_may_act(authority: Authority, event: Event, project: str) -> None:
    if not authority.may_act(project):
        raise Forbidden(f"{event.author} may not start or steer work in {project}; ask an admin.")


def _reply(decision: Decision) -> None:
    event = lead_event(decision)
    if event.bot:
        set_verdict(decision, Verdict.IGNORED, "Bots get no answer.")
    elif not event.asks and event.project.autonomy != Autonomy.ACT:
        set_verdict(decision, Verdict.OBSERVED, f"Nobody asked, so the Router did not say: {decision.text}")
    else:
        set_verdict(decision, Verdict.REPLIED, decision.reason or f"The Router said: {decision.text}")
        notices.answer(event, Notice.Kind.ANSWER, decision.text)


def _start(decision: Decision, authority: Authority) -> None:
    event, thread = lead_event(decision), decision.thread
    rule = event.rule
    project, actor = decision.project or (thread.project if thread else event.project), event.actor()
    if not decision.project and authority.projects and len(authority.projects) == 1:
        project = Project.objects.get(authority.within("name"))
    # The team's Rule overrides the model's choice, which an Event's text can influence.
    if rule and rule.project and rules.may_trigger(rule, event, authority):
        project, actor = rule.project, rules.actor_of(rule, event)
    else:
        _require_may_act(authority, event, project.name)
    threshold = rule.confidence if rule and rule.confidence is not None else project.confidence
    work = dispatch.Work(
        project=project,
        role=(rule.role if rule else None) or decision.role,
        workflow=(rule.workflow if rule else None) or decision.workflow,
        input=rule.input if rule else None,
        goal=decision.goal,
        priority=rule.priority if rule else 0,
        speculative=not event.asks or decision.confidence < threshold,
        acknowledgement=decision.text,
    )
    would = f"It would have started, with confidence {decision.confidence:.2f}: {decision.goal or event.text}"[:1000]
    speculative = Task.objects.unfinished().filter(project=project, speculative=True)

    if not event.asks and project.autonomy == Autonomy.OBSERVE:
        set_verdict(decision, Verdict.OBSERVED, f"{project} only observes. {would}")
    elif existing := dispatch.speculative_task_in(thread.id if thread else None, project, event):
        dispatch.pass_on(decision.events, existing.id, actor, Verdict.FORWARDED, text=decision.text)
    elif not event.asks and speculative.count() >= limits.SPECULATION.at_once:
        set_verdict(decision, Verdict.OBSERVED, f"{project} has enough speculative Tasks. {would}")
    else:
        reason = decision.reason or f"The Router started it, with confidence {decision.confidence:.2f}."
        dispatch.start(decision.events, work, actor, reason)


def _steer(decision: Decision, authority: Authority) -> None:
    event, task = lead_event(decision), decision.task
    assert task is not None
    _require_may_act(authority, event, task.project.name)
    if decision.action == Action.FORWARD and task.ended_at and not event.asks:
        return _start(replace(decision, thread=task.thread, project=task.project), authority)  # Nobody asked for more.
    if decision.action == Action.FORWARD:
        return dispatch.pass_on(decision.events, task.id, event.actor(), Verdict.FORWARDED, text=decision.text)
    if event.bot:
        return set_verdict(decision, Verdict.IGNORED, f"A bot may not {decision.action} a Task.")
    if not event.asks and task.project.autonomy != Autonomy.ACT:
        return set_verdict(decision, Verdict.OBSERVED, f"Nobody asked, so the Router did not {decision.action} {task}.")
    act, verdict = _STEERING[decision.action]
    task = act(task.id, actor=event.actor())
    set_verdict(
        decision, verdict, decision.reason or f"The Router took it as a request to {decision.action} {task}.", task
    )
    return notices.answer(event, Notice.Kind.ANSWER, decision.text or phrases.say(verdict, event.text, task=task), task)
