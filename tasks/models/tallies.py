"""Models for the sums that metrics are computed from."""

from django.db import models


class Tally(models.Model):
    """One ended Task's metrics. Each number can be summed, and can be computed again from the record."""

    task = models.OneToOneField("Task", models.CASCADE, primary_key=True, related_name="tally")
    project = models.ForeignKey("Project", models.PROTECT, db_index=False, related_name="+")
    role = models.ForeignKey("Role", models.PROTECT, db_index=False, related_name="+")
    # With the exact time, PostgreSQL would expect a group for each row, and sort on disk instead of hashing.
    hour = models.DateTimeField(db_index=True, help_text="In which it ended.")

    wanted = models.SmallIntegerField(default=0, help_text="1, unless it ended while still speculative.")
    succeeded = models.SmallIntegerField(default=0)
    verified = models.SmallIntegerField(default=0)
    is_retry = models.SmallIntegerField(default=0)
    started = models.SmallIntegerField(default=0)
    unpriced = models.SmallIntegerField(default=0)

    watchdog_interventions = models.IntegerField(default=0)
    human_interventions = models.IntegerField(default=0)
    interruptions = models.IntegerField(default=0)
    approvals = models.IntegerField(default=0)
    losses = models.IntegerField(default=0, help_text="Times that it lost its Worker.")
    recoveries = models.IntegerField(default=0)
    model_retries = models.IntegerField(default=0)
    tool_calls = models.IntegerField(default=0)
    input_errors = models.IntegerField(default=0)
    tool_errors = models.IntegerField(default=0)
    environment_errors = models.IntegerField(default=0)
    permission_errors = models.IntegerField(default=0)

    start_seconds = models.FloatField(default=0)
    finish_seconds = models.FloatField(default=0, help_text="0 unless it succeeded.")
    unaided_seconds = models.FloatField(default=0)
    stall_seconds = models.FloatField(default=0)
    recovery_seconds = models.FloatField(default=0)
    approval_seconds = models.FloatField(default=0)
    tokens = models.FloatField(default=0)
    cost = models.FloatField(default=0, help_text="0 if it is unpriced.")

    def __str__(self) -> str:
        return f"Tally of Task {self.task_id}"


class Overhead(models.Model):
    """The Router's and the Watchdog's use of models for one Project in one hour, summed from the audit log."""

    hour = models.DateTimeField()
    project = models.CharField(max_length=64, blank=True, help_text="Its name; empty for calls that served none.")
    router_tokens = models.FloatField(default=0)
    router_cost = models.FloatField(default=0)
    router_unpriced = models.IntegerField(default=0)
    watchdog_tokens = models.FloatField(default=0)
    watchdog_cost = models.FloatField(default=0)
    watchdog_unpriced = models.IntegerField(default=0)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["hour", "project"], name="one_overhead_for_an_hour")]

    def __str__(self) -> str:
        return f"Overhead of {self.project} at {self.hour}"
