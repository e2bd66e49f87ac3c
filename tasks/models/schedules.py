"""The Schedule model."""

from django.contrib.auth.models import User
from django.db import models
from django.utils.translation import gettext_lazy as _


class Schedule(models.Model):
    """A goal that is started again and again, by a cron expression in a time zone."""

    name = models.SlugField(_("Name"), max_length=64, unique=True, allow_unicode=True)
    cron = models.CharField(max_length=200, help_text="Five fields, such as 0 9 * * MON-FRI.")
    timezone = models.CharField(max_length=64, default="UTC")
    goal = models.TextField()
    project = models.ForeignKey("Project", models.PROTECT, related_name="schedules")
    role = models.ForeignKey("Role", models.PROTECT, null=True, blank=True, related_name="schedules")
    workflow = models.ForeignKey("Workflow", models.PROTECT, null=True, blank=True, related_name="+")
    input = models.JSONField(null=True, blank=True, help_text="The input of each run.")
    enabled = models.BooleanField(default=True)
    origin = models.ForeignKey(
        "Event",
        models.PROTECT,
        null=True,
        blank=True,
        related_name="+",
        help_text="The request that it came from. Results go there, and each run has its author's rights.",
    )
    created_by = models.ForeignKey(User, models.PROTECT, null=True, blank=True, related_name="+")
    scope = models.TextField(blank=True, default="", db_default="", editable=False, help_text="Of its maker's token.")
    next_at = models.DateTimeField(null=True, blank=True, db_index=True)
    error = models.TextField(blank=True, db_default="", editable=False, help_text="Why its run is put off.")
    last_task = models.ForeignKey("Task", models.SET_NULL, null=True, blank=True, related_name="+")
    updated_at = models.DateTimeField(auto_now=True)

    class Meta:
        verbose_name = _("schedule")
        verbose_name_plural = _("Schedules")
        ordering = ["name"]

    def __str__(self) -> str:
        return self.name
