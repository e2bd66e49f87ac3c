"""Models for Memories, and for the retractions that follow a correction."""

from django.db import models
from django.db.models.functions import Now
from django.utils.translation import gettext_lazy as _


class Memory(models.Model):
    """A fact for later Tasks. It is never rewritten: a correction is a newer Memory that supersedes it."""

    class Level(models.TextChoices):
        TASK = "task", _("Task")
        PROJECT = "project", _("Project")
        ORGANISATION = "organisation", _("Organisation")

    class Kind(models.TextChoices):
        FACT = "fact", _("Fact")
        PREFERENCE = "preference", _("Preference")
        DECISION = "decision", _("Decision")
        NOTE = "note", _("Note")

    class State(models.TextChoices):
        ACTIVE = "active", _("In use")
        REVIEW = "review", _("Waits for review")
        SUPERSEDED = "superseded", _("Superseded")

    level = models.CharField(_("Level"), max_length=16, choices=Level)
    kind = models.CharField(_("Kind"), max_length=16, choices=Kind)
    state = models.CharField(_("State"), max_length=16, choices=State)
    text = models.TextField(_("Text"))
    rejected = models.TextField(_("Alternatives rejected"), blank=True)
    project = models.ForeignKey("Project", models.PROTECT, related_name="memories", help_text="Where it was learnt.")
    task = models.ForeignKey("Task", models.SET_NULL, null=True, blank=True, related_name="memories")
    author = models.CharField(_("Author"), max_length=200)
    audience = models.CharField(
        max_length=600, blank=True, db_column="private_to", help_text="Who may hear it; empty is the team."
    )
    confirmed = models.BooleanField(default=False, help_text="A person wrote or approved it.")
    replaces = models.ForeignKey("self", models.SET_NULL, null=True, blank=True, related_name="replacements")
    contradicts = models.ForeignKey("self", models.SET_NULL, null=True, blank=True, related_name="contradictions")
    created_at = models.DateTimeField(db_default=Now())
    expires_at = models.DateTimeField(null=True, blank=True)

    class Meta:
        verbose_name = _("Memory")
        verbose_name_plural = _("Memory")

    def __str__(self) -> str:
        return f"memory:{self.id}"


class Retraction(models.Model):
    """Marks an Event, Task or artifact that repeats a Memory which was later corrected or deleted."""

    reference = models.CharField(max_length=100, unique=True, help_text="As a Passage names it.")
    correction = models.ForeignKey(
        Memory, models.SET_NULL, null=True, blank=True, related_name="+", help_text="Empty if it was deleted."
    )

    def __str__(self) -> str:
        return self.reference
