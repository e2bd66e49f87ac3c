"""A Task's columns by subject. They are all in one table, so that a Task is read and locked as one row."""

from typing import Any

from django.db import models
from django.utils.translation import gettext_lazy as _

from tasks import limits


class Contract(models.Model):
    """What a Task is given, and what its result must satisfy."""

    workflow = models.ForeignKey("tasks.Workflow", models.PROTECT, null=True, blank=True, related_name="+")
    input = models.JSONField(null=True, blank=True)
    output_schema = models.JSONField(null=True, blank=True, help_text="Besides its Role's.")
    checks = models.JSONField(default=list, blank=True, help_text="Its own, besides the Project's.")
    checks_only = models.BooleanField(default=False, db_default=False, help_text="It runs its checks, with no model.")
    review = models.BooleanField(default=False, db_default=False, help_text="A model with a fresh context judges it.")
    approve = models.BooleanField(default=False, db_default=False, help_text="A person judges it.")
    pull_request = models.BooleanField(default=False, help_text="Its change is wanted as a pull request.")
    branch_only = models.BooleanField(default=False, db_default=False, help_text="It opens no pull request.")
    timeout = models.PositiveIntegerField(null=True, blank=True, help_text="The seconds that each try may take.")
    retries_left = models.PositiveSmallIntegerField(default=0, db_default=0)
    claims = models.JSONField(default=list, db_default=[], blank=True, help_text="Resources that it needs to itself.")
    understanding = models.JSONField(null=True, blank=True, help_text="Constraints, criteria and risks.")

    class Meta:
        abstract = True

    @property
    def contract(self) -> dict[str, Any]:
        """The terms that a retry or a follow-up keeps."""
        names = "input", "output_schema", "checks", "review", "approve", "pull_request", "timeout", "claims"
        return {name: getattr(self, name) for name in (*names, "checks_only", "branch_only")}


class Workspace(models.Model):
    """Where a Task's files come from, and where they are."""

    repo = models.TextField(blank=True)
    repo_name = models.CharField(
        max_length=64, blank=True, db_default="", help_text="Which of its Project's `repositories` it works in, if any."
    )
    delivers = models.BooleanField(
        default=False, db_default=False, help_text="A child that has its own branch or pull request."
    )
    base = models.TextField(blank=True, db_default="", help_text="The branch, tag or commit that was asked for.")
    base_commit = models.CharField(max_length=64, blank=True)
    setup = models.TextField(blank=True, help_text="Replaces the Project's.")
    toolchain = models.JSONField(default=dict, blank=True, help_text="What the caller lends from their machine.")
    no_sandbox = models.BooleanField(default=False)
    machine = models.ForeignKey("tasks.Machine", models.PROTECT, null=True, blank=True, related_name="tasks")
    executor = models.ForeignKey(
        "tasks.Executor", models.SET_NULL, null=True, blank=True, db_index=False, related_name="+"
    )
    opened = models.BooleanField(default=False, help_text="It has had a workspace, so a command may have run.")
    files_in_place = models.BooleanField(default=False, help_text="A Worker saw its workspace made on its executor.")
    saved_step = models.IntegerField(
        default=0, db_default=0, help_text="Its checkpoints have all that it wrote up to this Step."
    )
    unsaved = models.BooleanField(default=False, db_default=False, help_text="It ended, and needs a last checkpoint.")
    restored = models.BooleanField(
        default=False, db_default=False, help_text="Its workspace was restored, and the model has not been told yet."
    )
    setup_output = models.TextField(blank=True, db_default="", help_text="While `setup` runs, its latest lines.")
    refused_hosts = models.JSONField(
        default=list, db_default=[], blank=True, help_text="Each `host` that its sandbox was refused, with a `remedy`."
    )
    builds_on = models.JSONField(default=list, db_default=[], blank=True, help_text="Tasks whose files it starts from.")
    shared_commit = models.JSONField(null=True, blank=True, db_column="line", help_text="Its files, for its graph.")

    class Meta:
        abstract = True

    @property
    def environment(self) -> dict[str, Any]:
        """The settings that a retry, a follow-up or a child keeps."""
        return {name: getattr(self, name) for name in ("repo", "repo_name", "base", "setup", "toolchain", "no_sandbox")}


class Spending(models.Model):
    """What a Task has used, and its caps."""

    max_steps = models.PositiveIntegerField(default=limits.STEPS, help_text="The cap on model calls.")
    max_tokens = models.PositiveBigIntegerField(
        null=True, blank=True, help_text="A cap of its own, besides the Quotas."
    )
    model_calls = models.PositiveIntegerField(default=0)
    prompt_tokens = models.PositiveBigIntegerField(default=0)
    completion_tokens = models.PositiveBigIntegerField(default=0)
    cached_tokens = models.PositiveBigIntegerField(default=0)
    cache_write_tokens = models.PositiveBigIntegerField(default=0, db_default=0)
    cost = models.DecimalField(
        max_digits=16, decimal_places=8, null=True, blank=True, default=0, help_text="In US dollars; empty if unknown."
    )

    class Meta:
        abstract = True

    @property
    def tokens(self) -> int:
        return self.prompt_tokens + self.completion_tokens


class Outcome(models.Model):
    """A Task's result, and the evidence for it."""

    result = models.TextField(blank=True)
    output = models.JSONField(null=True, blank=True)
    verified = models.BooleanField(
        _("Proved by checks"), default=False, help_text="Checks ran on the result, and passed."
    )
    evidence = models.JSONField(null=True, blank=True)
    account = models.JSONField(null=True, blank=True, help_text="Its decisions, findings, and what is unverified.")
    branch = models.CharField(max_length=200, blank=True)
    head_commit = models.CharField(max_length=64, blank=True)
    merged = models.BooleanField(default=False)
    accepted = models.BooleanField(null=True, blank=True, help_text="A person accepted its result, or sent it back.")
    dismissed = models.BooleanField(default=False, db_default=False, help_text="A person has seen that it failed.")

    class Meta:
        abstract = True
