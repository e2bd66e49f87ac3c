"""The model for the kept results of checks on a base."""

from django.db import models


class BaseRun(models.Model):
    """One run of some checks on a base tree, which other Tasks may use. Any row may be deleted at any time."""

    key = models.CharField(primary_key=True, max_length=64, help_text="A hash of all that decides the results.")
    results = models.JSONField(null=True, help_text="The data of a Step for each check, once they have run.")
    task = models.CharField(max_length=12, help_text="The Task that runs them.")
    fence = models.PositiveIntegerField(help_text="When this lease of the Task ends, another Task may run them.")
    attempt = models.CharField(max_length=16, help_text="Names the requests, so that a later lease can rejoin them.")
    started_at = models.DateTimeField()
    expires_at = models.DateTimeField()

    def __str__(self) -> str:
        return f"Run of checks {self.key[:12]}"
