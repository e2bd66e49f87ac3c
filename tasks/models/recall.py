"""Models for recall's search index. `tasks.actions.memory.indexing` derives them from other rows."""

from django.contrib.postgres.indexes import GinIndex
from django.contrib.postgres.search import SearchVectorField
from django.db import models


class Passage(models.Model):
    """The text of one Event, Task, artifact, Memory or document."""

    reference = models.CharField(max_length=100, unique=True, help_text="Such as task:ID.")
    project = models.ForeignKey("Project", models.CASCADE, null=True, db_index=False, help_text="Empty means all.")
    audience = models.CharField(
        max_length=600, blank=True, db_column="private_to", help_text="Who may hear it; empty is the team."
    )
    author = models.CharField(max_length=200, blank=True)
    text = models.TextField()
    words = SearchVectorField()
    time = models.DateTimeField()
    expires_at = models.DateTimeField(null=True)

    class Meta:
        indexes = [GinIndex(fields=["words"], name="passage_words", gin_pending_list_limit=256)]

    def __str__(self) -> str:
        return self.reference


class Link(models.Model):
    """A Passage mentions or came from something: another Passage, or a Thread, commit, pull request or address."""

    passage = models.ForeignKey(Passage, models.CASCADE, related_name="links")
    target = models.CharField(max_length=500)

    class Meta:
        indexes = [models.Index(fields=["target", "-passage"], name="link_by_target")]

    def __str__(self) -> str:
        return self.target


class Word(models.Model):
    """How many Passages have contained a word, so that rare words rank higher. The empty word counts all Passages."""

    word = models.TextField(primary_key=True)
    count = models.BigIntegerField()

    def __str__(self) -> str:
        return self.word
