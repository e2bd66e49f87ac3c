"""Models for workflows, the nodes of a Task's graph, and the resources that Tasks own."""

from django.db import models
from django.db.models import Q
from django.utils.translation import gettext_lazy as _


class Workflow(models.Model):
    """A graph that a team configured. Its Task calls its own model only when something goes wrong."""

    name = models.SlugField(_("Name"), max_length=64, unique=True, allow_unicode=True)
    purpose = models.TextField(blank=True, help_text="One sentence, which the Router reads.")
    role = models.ForeignKey(
        "Role", models.PROTECT, null=True, blank=True, related_name="+", help_text="No node may have more than it."
    )
    input = models.JSONField(null=True, blank=True, help_text="A JSON Schema.")
    nodes = models.JSONField(default=list)
    updated_at = models.DateTimeField(auto_now=True)

    class Meta:
        verbose_name = _("Workflow")
        verbose_name_plural = _("Workflows")
        ordering = ["name"]

    def __str__(self) -> str:
        return self.name


class Node(models.Model):
    """One unit of work in a Task's graph. A child Task does it, and a new child starts if it must be redone."""

    class State(models.TextChoices):
        WAITING = "waiting"
        RUNNING = "running"
        SUCCEEDED = "succeeded"
        SKIPPED = "skipped"
        FAILED = "failed"

    DONE = (State.SUCCEEDED, State.SKIPPED)

    parent = models.ForeignKey("Task", models.CASCADE, db_index=False, related_name="nodes")
    key = models.CharField(max_length=80)
    spec = models.JSONField(help_text="A NodeSpec.")
    state = models.CharField(max_length=16, choices=State, default=State.WAITING)
    task = models.OneToOneField("Task", models.SET_NULL, null=True, blank=True, related_name="node")
    group = models.CharField(max_length=80, blank=True, help_text="The node whose fan-out it is one of.")
    item = models.JSONField(null=True, blank=True)
    output = models.JSONField(null=True, blank=True)
    summary = models.TextField(blank=True, help_text="Its result, or why it failed.")
    round = models.PositiveSmallIntegerField(default=1)
    tries = models.PositiveSmallIntegerField(default=0)
    feedback = models.TextField(blank=True, help_text="Why it is being redone.")
    reworks = models.JSONField(default=list, blank=True, help_text="Earlier Tasks whose files it starts from.")
    told = models.BooleanField(default=False, help_text="Its parent has heard how it ended.")
    merged = models.BooleanField(default=False, help_text="Its parent has its files.")

    class Meta:
        constraints = [models.UniqueConstraint(fields=["parent", "key"], name="one_node_for_a_key")]
        indexes = [models.Index(fields=["parent"], condition=Q(state="running"), name="node_running")]

    def __str__(self) -> str:
        return self.key


class Claim(models.Model):
    """A Task's exclusive use of a resource in its `claims`, from before its first Step until it ends."""

    task = models.ForeignKey("Task", models.CASCADE, related_name="+")
    within = models.CharField(max_length=32, help_text="Its Project, or the ancestor that holds it for its children.")
    name = models.CharField(max_length=200)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["within", "name"], name="one_holder_for_a_resource")]

    def __str__(self) -> str:
        return self.name
