"""Decide whether an Event may go to a Task whose audience is wider than the Event's."""

from tasks import audiences
from tasks.actions.tasks import pull_requests
from tasks.models import Effect, Event, Task
from tasks.text import references


def may_reach(event: Event, task: Task) -> bool:
    """Allow a wider audience only if the author meant the Event for this Task, as the Task could repeat it."""
    if audiences.may_read(task.audience, event.audience) or event.subject == references.task_subject(task.id):
        return True
    if event.asks and (task.id in event.text.lower() or _is_own_team_task(event, task)):
        return True
    if event.reply_to and Effect.objects.filter(channel=event.source, external_id=event.reply_to, task=task).exists():
        return True
    # The Task's other Subscriptions do not count, because its model can choose them.
    pull = pull_requests.of(task.id)
    subjects = [task.origin and task.origin.subject, pull and pull.subject]
    return bool(event.subject) and event.subject in subjects and (event.asks or not event.private)


def _is_own_team_task(event: Event, task: Task) -> bool:
    return task.audience == audiences.TEAM and event.user_id is not None and task.created_by_id == event.user_id
