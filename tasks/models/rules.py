"""The Rule model."""

from django.db import models
from django.utils.translation import gettext_lazy as _


class Rule(models.Model):
    """What to do with Events of some kind, decided in code. The first Rule that matches applies."""

    class Then(models.TextChoices):
        IGNORE = "ignore"
        START = "start"
        ASK = "ask"

    name = models.SlugField(_("Name"), max_length=64, unique=True, allow_unicode=True)
    order = models.IntegerField(default=0, help_text="Lower is tried first; among equals, the older.")
    enabled = models.BooleanField(default=True)
    when = models.JSONField(
        default=dict, blank=True, help_text="Conditions on channel, kind, author, text and payload. All must hold."
    )
    then = models.CharField(max_length=8, choices=Then, help_text="`ask` leaves it to the Router, with `instructions`.")
    instructions = models.TextField(
        blank=True, help_text="For `start`, the goal; for `ask`, what the Router should know."
    )
    project = models.ForeignKey(
        "Project", models.PROTECT, null=True, blank=True, related_name="rules", help_text="Empty means the Event's own."
    )
    role = models.ForeignKey("Role", models.PROTECT, null=True, blank=True, related_name="rules")
    workflow = models.ForeignKey("Workflow", models.PROTECT, null=True, blank=True, related_name="+")
    input = models.JSONField(null=True, blank=True, help_text="The input of each Task that it starts.")
    priority = models.SmallIntegerField(default=0)
    confidence = models.FloatField(null=True, blank=True, help_text="For `ask`: replaces the Project's threshold.")
    debounce = models.PositiveIntegerField(
        default=0, help_text="An Event within this many seconds of the one before joins that one's Task."
    )
    group_by = models.CharField(
        max_length=200, blank=True, help_text="Debounce apart for each `subject`, or each value of a payload field."
    )
    updated_at = models.DateTimeField(auto_now=True)

    class Meta:
        verbose_name = _("Rule")
        verbose_name_plural = _("Rules")
        ordering = ["order", "id"]

    def __str__(self) -> str:
        return self.name
