"""All that code can decide about an Event with no model. What it cannot is left to the Router."""

from datetime import timedelta

from django.db.models import Q
from django.db.models.functions import Now

from superagent.router import commands, joining, phrases, rules, steering
from superagent.router.standing import Standing
from tasks.actions import events, notices, pulls
from tasks.actions.locks import serialize
from tasks.actors import ROUTER, Actor
from tasks.models import API, DEFAULT_PROJECT, Channel, Event, Notice, Task, Verdict
from tasks.states import Status

OWN_NAME = "superagent"
# Two bots that answer each other never stop by themselves.
BOT_MESSAGES = 20
BOT_WINDOW = timedelta(hours=1)


def judge(event: Event) -> None:
    if event.own or (event.source == API and event.author.lower() == OWN_NAME):
        return events.decide(event, Verdict.ECHO, "It is the agent's own message.")
    if event.closes:
        return _close(event)
    if link := not event.bot and commands.LINK.fullmatch(event.text):
        return commands.link(event, link[1])
    actor = event.actor()
    standing = Standing.of(event, actor)
    if not standing.reaches_any:
        return _turn_away(event)
    if event.subject:
        serialize(f"subject:{event.subject}")  # Or two Events at once would each begin a Thread, or a follow-up.
    answered = joining.join(event, standing)

    if stop := not event.bot and commands.STOP.fullmatch(event.text):
        return commands.stop(event, actor, standing, stop[1], _listening(event, standing, answered))
    if decision := not event.bot and commands.DECIDE.fullmatch(event.text):
        return commands.decide(event, actor, *decision.groups())
    if _to_subscribers(event, actor, standing, answered):
        return None
    if rules.apply(event, actor, standing):
        return None
    if _is_runaway_bot(event):
        return _silence_bot(event)
    return events.leave_to_router(event)


def _listening(event: Event, standing: Standing, answered: str | None) -> list[Task]:
    """The Tasks that subscribe to its subject, or whose message it answers, oldest first."""
    if not (event.subject or answered):
        return []
    ids = (
        Task.objects.filter(subscriptions__subject=event.subject).values_list("id", flat=True) if event.subject else []
    )
    # A private Task hears of its own pull request, but no caller of the API can reach it by naming a subject.
    found = Task.objects.filter(
        standing.tasks() if event.source == API else standing.within(), id__in=[*ids, *filter(None, [answered])]
    )
    # A Task can name any subject, so that alone must not let it hear another Project's channels.
    if event.project.name != DEFAULT_PROJECT or event.source != API:
        found = found.filter(
            Q(project=event.project) | Q(origin__conversation=event.conversation, origin__source=event.source)
        )
    if event.handed_back:
        found = found.exclude(id=event.handed_back["task"])
    return [
        task for task in found.select_related("project").order_by("created_at") if standing.may_act(task.project.name)
    ]


def _to_subscribers(event: Event, actor: Actor, standing: Standing, answered: str | None) -> bool:
    tasks = _listening(event, standing, answered)
    live = [task for task in tasks if task.ended_at is None]
    if not live and tasks and not event.bot and tasks[-1].status != Status.CANCELLED:
        live = tasks[-1:]  # It gets a follow-up.
    if not live:
        return False
    event.thread_id = live[-1].thread_id
    if _is_runaway_bot(event):
        _silence_bot(event)
        return True
    for task in live:
        steering.pass_on([event], task.id, actor, Verdict.DELIVERED, acknowledge=task is live[-1])
    return True


def _is_runaway_bot(event: Event) -> bool:
    if not event.bot or not (event.thread_id or event.conversation):
        return False
    where = Q(thread=event.thread_id) if event.thread_id else Q(conversation=event.conversation)
    earlier = Event.objects.filter(where, id__lt=event.id, created_at__gt=Now() - BOT_WINDOW).order_by("-id")
    heard = earlier.exclude(verdict__in=[Verdict.ECHO, Verdict.NOT_ALLOWED]).values_list("bot", flat=True)
    return sum(heard[:BOT_MESSAGES]) == BOT_MESSAGES


def _silence_bot(event: Event) -> None:
    events.decide(event, Verdict.IGNORED, f"Bots have sent {BOT_MESSAGES} messages here since a person last spoke.")


def _close(event: Event) -> None:
    """A merge is a fact, whoever made it."""
    tasks = Task.objects.unfinished().filter(pull__subject=event.subject).values_list("id", flat=True)
    closed = [pulls.close(id, merged=event.closes == "merged", actor=ROUTER) for id in sorted(tasks)]
    if closed:
        events.decide(event, Verdict.CLOSED, f"The pull request of {closed[-1]} was {event.closes}.", closed[-1])
    else:
        events.decide(event, Verdict.IGNORED, "It is not the pull request of an unfinished Task.")


def _turn_away(event: Event) -> None:
    """Someone who speaks to the agent in vain is told once whom to ask."""
    events.decide(event, Verdict.NOT_ALLOWED, f"{event.author} has no access to {event.project}.")
    if event.asks and event.source != API:
        serialize(f"stranger:{event.source}:{event.author}")
        if not Notice.objects.filter(
            event__source=event.source, event__author=event.author, event__verdict=event.verdict
        ).exists():
            channel = Channel.objects.filter(name=event.source).first()
            contact = channel.settings.get("contact", "") if channel else ""
            notices.answer(event, Notice.Kind.ANSWER, phrases.say("stranger", event.text, contact=contact))
