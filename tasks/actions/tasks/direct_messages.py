"""Send a person's message to one Task, from the API or the console."""

from django.db import transaction

from tasks.actions.tasks import inbox, speculation
from tasks.actors import Actor
from tasks.models import Message


@transaction.atomic
def say(task_id: str, text: str, *, actor: Actor) -> Message:
    """Send the message. A speculative Task is also promoted, because someone evidently wants its work."""
    message = inbox.say(task_id, text, actor=actor)
    if message.task.speculative:
        speculation.promote(task_id, actor=actor, reason=f"{actor.name} spoke to it.")
    return message
