"""News, from when it is posted until it is told or dropped. What decides between those is `router.notices`."""

from collections.abc import Sequence
from datetime import datetime

from tasks import wakeups
from tasks.actions import outbox
from tasks.cleaning import clean
from tasks.models import SAY, Approval, Event, Notice, Task


def about(task: Task, kind: Notice.Kind, text: str, *, approval: Approval | None = None) -> None:
    """Post a Task's news, if there is anywhere that it could be told."""
    if task.origin_id or task.last_heard_id or task.project.notify:
        _post(Notice(kind=kind, project_id=task.project_id, task=task, version=task.version, approval=approval), text)


def answer(event: Event, kind: Notice.Kind, text: str, task: Task | None = None) -> None:
    """Post an answer to an Event, for its own conversation."""
    if event.conversation and not event.bot:
        project_id, version = (task.project_id, task.version) if task else (event.project_id, 0)
        _post(Notice(kind=kind, project_id=project_id, task=task, version=version, event=event), text)


def _post(notice: Notice, text: str) -> None:
    notice.text = clean(text)
    notice.save()
    wakeups.wake_delivery()


def address(notice: Notice, channel: str, conversation: str, event: Event | None, due_at: datetime) -> None:
    """Give a new Notice a place and a time. Giving it a second place makes a copy."""
    if notice.state != Notice.State.NEW:
        notice.pk = None
    notice.state, notice.due_at, notice.event = Notice.State.WAITING, due_at, event
    notice.channel, notice.conversation, notice.place = channel, conversation, event.place if event else ""
    notice.save()


def drop(notice: Notice, reason: str) -> None:
    Notice.objects.filter(id=notice.id).update(state=Notice.State.DROPPED, reason=reason)


def tell(notices: Sequence[Notice], text: str) -> None:
    """Make one message of Notices for one place."""
    first = notices[0]
    tasks = {notice.task for notice in notices if notice.task}
    task = tasks.pop() if len(tasks) == 1 else None
    event = first.event
    effect = outbox.add(
        key=f"notice:{first.id}",
        kind=SAY,
        channel=first.channel,
        conversation=first.conversation,
        place=first.place,
        payload={"text": text, "approvals": [notice.approval_id for notice in notices if notice.approval_id]},
        project_id=first.project_id,
        task=task,
        thread_id=task.thread_id if task else event and event.thread_id,
        user_id=event and event.user_id,
        private=bool(event and (event.private or first.kind == Notice.Kind.ANSWER)),
    )
    Notice.objects.filter(id__in=[notice.id for notice in notices]).update(state=Notice.State.TOLD, effect=effect)
