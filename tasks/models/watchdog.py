"""The Watchdog's models: its progress in each Task, its interventions, and Alarms."""

from django.db import models
from django.db.models import Q
from django.db.models.functions import Now


class Watch(models.Model):
    """How far the Watchdog has read an unfinished Task."""

    task = models.OneToOneField("Task", models.CASCADE, primary_key=True, related_name="watch")
    step = models.PositiveIntegerField(default=0)
    judged_step = models.PositiveIntegerField(default=0)
    busy_until = models.DateTimeField(null=True, blank=True, help_text="A scan is looking at it.")

    def __str__(self) -> str:
        return f"Watch on Task {self.task_id}"


class Intervention(models.Model):
    """One thing that the Watchdog did to a Task."""

    class Kind(models.TextChoices):
        NUDGE = "nudge"
        REPLAN = "replan"
        RESTART = "restart"
        ROLL_BACK = "roll_back"
        ESCALATE = "escalate"

    task = models.ForeignKey("Task", models.CASCADE, related_name="interventions")
    kind = models.CharField(max_length=16, choices=Kind)
    finding = models.CharField(max_length=32, help_text="The detector, or the judge's verdict.")
    cause = models.CharField(max_length=16, help_text="Where the fault lies: environment, tool, input or plan.")
    text = models.TextField(help_text="What was seen, in plain words.")
    step = models.PositiveIntegerField(help_text="The Task's latest Step at the time.")
    since = models.PositiveIntegerField(default=0, help_text="The last Step before the trouble began.")
    helped = models.BooleanField(null=True, blank=True, help_text="Empty until that is known.")
    created_at = models.DateTimeField(db_default=Now())

    class Meta:
        indexes = [models.Index(fields=["task"], condition=Q(helped=None), name="intervention_open")]

    def __str__(self) -> str:
        return f"{self.kind} of Task {self.task_id}"


class Alarm(models.Model):
    """A fault in the platform. It is open from when the Watchdog finds the fault until the fault is gone."""

    kind = models.CharField(max_length=32)
    about = models.CharField(max_length=200, blank=True, help_text="The queue, model, channel or Approval.")
    project = models.ForeignKey("Project", models.PROTECT, null=True, blank=True, db_index=False, related_name="+")
    text = models.TextField(help_text="What is wrong, and what to do.")
    raised_at = models.DateTimeField(db_default=Now())
    cleared_at = models.DateTimeField(null=True, blank=True)

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["kind", "about"], condition=Q(cleared_at=None), name="one_open_alarm")
        ]

    def __str__(self) -> str:
        return self.text
