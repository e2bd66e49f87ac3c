"""The PullRequest model."""

from django.db import models
from django.db.models.functions import Now


class PullRequest(models.Model):
    """The pull request that a Task opened. The Task waits for its review, and its merge or close ends the Task."""

    task = models.OneToOneField("Task", models.CASCADE, related_name="pull")
    subject = models.CharField(max_length=500, db_index=True)
    url = models.URLField(max_length=1000)
    number = models.PositiveIntegerField()
    head = models.CharField(max_length=64, help_text="The latest commit of its branch that the Task knows.")
    tree = models.CharField(max_length=64, help_text="That commit's tree.")
    answered = models.PositiveIntegerField(default=0, help_text="The Step at which the Task last finished a round.")
    bot_rounds = models.PositiveSmallIntegerField(default=0, help_text="Rounds in a row that only bots asked for.")
    created_at = models.DateTimeField(db_default=Now())

    def __str__(self) -> str:
        return self.url
