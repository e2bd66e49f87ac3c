"""The model for the messages in a Task's inbox."""

from django.contrib.auth.models import User
from django.db import models
from django.db.models import Q
from django.db.models.functions import Now


class Message(models.Model):
    """One item in a Task's inbox."""

    class Kind(models.TextChoices):
        PERSON = "person"
        BOT = "bot"
        COMMAND = "command"
        RESUMED = "resumed"
        PROMOTED = "promoted"
        MERGED = "merged"
        NUDGE = "nudge"
        CHILDREN = "children"

    # The kinds that a person or a bot sent. The platform itself writes the others.
    SPOKEN = (Kind.PERSON, Kind.BOT)

    class State(models.TextChoices):
        WAITING = "waiting"
        DELIVERED = "delivered"
        UNDELIVERED = "undelivered"
        HANDED_BACK = "handed_back"

    task = models.ForeignKey("Task", models.CASCADE, related_name="inbox")
    kind = models.CharField(max_length=16, choices=Kind)
    sender = models.CharField(max_length=200)
    user = models.ForeignKey(User, models.SET_NULL, null=True, blank=True, db_index=False, related_name="+")
    scope = models.TextField(blank=True, default="", db_default="", editable=False, help_text="Of the sender's token.")
    event = models.ForeignKey("Event", models.SET_NULL, null=True, blank=True, related_name="messages")
    text = models.TextField(blank=True)
    data = models.JSONField(default=dict, blank=True)
    state = models.CharField(max_length=16, choices=State, default=State.WAITING)
    step = models.PositiveIntegerField(null=True, blank=True, help_text="The Step that took it into the history.")
    created_at = models.DateTimeField(db_default=Now())

    class Meta:
        indexes = [models.Index(fields=["task"], condition=Q(state="waiting"), name="inbox_waiting")]

    def __str__(self) -> str:
        return f"Message from {self.sender} to Task {self.task_id}"
