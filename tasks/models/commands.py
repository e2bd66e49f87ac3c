"""Models for where commands run (Machines and executors), and for long-running Commands."""

from django.contrib.auth.models import User
from django.db import models
from django.db.models import Q
from django.db.models.functions import Now
from django.utils.translation import gettext_lazy as _


class Isolation(models.TextChoices):
    """How an executor isolates commands, from the weakest to the strongest."""

    NONE = "none"
    POD = "pod"
    BUBBLEWRAP = "bubblewrap"

    def satisfies(self, least: str) -> bool:
        return Isolation.values.index(self) >= Isolation.values.index(least)


class Machine(models.Model):
    """Someone's own computer, lent to Tasks."""

    name = models.SlugField(_("Name"), max_length=64, unique=True, allow_unicode=True)
    owner = models.ForeignKey(User, models.PROTECT, related_name="machines")
    projects: models.ManyToManyField = models.ManyToManyField("Project", blank=True, related_name="+")
    digest = models.CharField(max_length=64, blank=True, db_index=True, help_text="Of its token; empty once revoked.")
    created_at = models.DateTimeField(db_default=Now())

    class Meta:
        verbose_name = _("Machine")
        verbose_name_plural = _("Machines")

    def __str__(self) -> str:
        return self.name


class Executor(models.Model):
    """A program that keeps workspaces and runs commands, as of its last report."""

    name = models.CharField(_("Name"), primary_key=True, max_length=200)
    url = models.URLField(_("Address"), blank=True)  # Empty for a Machine, which dials out.
    machine = models.OneToOneField(Machine, models.CASCADE, null=True, blank=True, related_name="executor")
    labels = models.JSONField(_("Labels"), default=list, blank=True)
    version = models.PositiveSmallIntegerField(_("Protocol"), default=1)
    pod = models.BooleanField(null=True, blank=True, db_column="network", help_text="It serves one Task at a time.")
    serves = models.CharField(_("Task"), max_length=64, blank=True)  # The Task that is using this pod.
    isolation = models.CharField(_("Isolation"), max_length=16, choices=Isolation)
    problem = models.TextField(_("Problem"), blank=True, help_text=_("Why it cannot start a sandbox."))
    seen_at = models.DateTimeField(_("Last seen"))

    class Meta:
        verbose_name = _("Executor")
        verbose_name_plural = _("Executors")

    def __str__(self) -> str:
        return self.name


class Command(models.Model):
    """A shell command that ran for more than a few seconds. Its result arrives in the Task's inbox."""

    task = models.ForeignKey("Task", models.CASCADE, db_index=False, related_name="commands")
    call_id = models.CharField(max_length=64)
    executor = models.ForeignKey(
        Executor, models.SET_NULL, null=True, db_index=False, related_name="commands", verbose_name=_("Executor")
    )
    command = models.TextField(_("Command"))
    exit_code = models.IntegerField(_("Exit code"), null=True, blank=True)
    stopped = models.TextField(_("Why it was stopped"), blank=True, help_text=_("Why it did not end by itself."))
    started_at = models.DateTimeField(_("Started"), db_default=Now())
    ended_at = models.DateTimeField(_("Ended at"), null=True, blank=True)

    class Meta:
        verbose_name = _("Command")
        verbose_name_plural = _("Commands")
        constraints = [models.UniqueConstraint(fields=["task", "call_id"], name="one_command_for_a_call")]
        indexes = [models.Index(fields=["executor", "task"], condition=Q(ended_at=None), name="command_open")]

    def __str__(self) -> str:
        return f"Command {self.call_id} of Task {self.task_id}"
