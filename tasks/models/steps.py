"""The Step model."""

import pgtrigger
from django.db import models
from django.db.models.functions import Now

from tasks.steps import StepData, parse


class Step(models.Model):
    """One entry in a Task's history. `tasks.steps` has a class for each kind's `data`."""

    class Kind(models.TextChoices):
        BRIEF = "brief"
        REPLY = "reply"
        RESULT = "result"
        MESSAGE = "message"
        NOTE = "note"
        CHECK = "check"
        WAIT = "wait"
        BASE = "base"
        ROLL_BACK = "roll_back"
        FOLD = "fold"

    task = models.ForeignKey("Task", models.CASCADE, db_index=False, related_name="steps")
    number = models.PositiveIntegerField()
    kind = models.CharField(max_length=16, choices=Kind)
    data = models.JSONField()
    fence = models.PositiveIntegerField(help_text="The lease that wrote it.")
    created_at = models.DateTimeField(db_default=Now())

    class Meta:
        constraints = [models.UniqueConstraint(fields=["task", "number"], name="one_step_for_a_number")]
        triggers = [pgtrigger.Protect(name="never_rewritten", operation=pgtrigger.Update)]

    def __str__(self) -> str:
        return f"Step {self.number} of Task {self.task_id}"

    @property
    def typed(self) -> StepData:
        return parse(self.kind, self.data)
