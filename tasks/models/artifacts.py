"""Models for a Task's stored files: artifacts and checkpoints."""

from django.db import models
from django.db.models.functions import Now


class Artifact(models.Model):
    """A file that a Task made, or was sent."""

    class Kind(models.TextChoices):
        FILE = "file"
        ARCHIVE = "archive"
        DIFF = "diff"
        ATTACHMENT = "attachment"
        PATCH = "patch"  # The caller's uncommitted work, which the Task starts from.
        OUTPUT = "output"
        IMAGE = "image"

    # The kinds that are the Task's result, unlike attachments, long tool output and images shown to its model.
    HANDED_OVER = (Kind.FILE, Kind.ARCHIVE, Kind.DIFF)

    # The names of the attachments that contain the full text and payload of an oversized Event.
    WHOLE_TEXT, WHOLE_PAYLOAD = "whole-message.txt", "whole-payload.json"

    task = models.ForeignKey("Task", models.CASCADE, related_name="artifacts")
    kind = models.CharField(max_length=16, choices=Kind)
    name = models.TextField(help_text="For a file, its path in the workspace.")
    file = models.FileField()
    size = models.PositiveBigIntegerField()
    executable = models.BooleanField(default=False)
    created_at = models.DateTimeField(db_default=Now())

    def __str__(self) -> str:
        return self.name


class Checkpoint(models.Model):
    """A workspace's files as a git tree, with a pack of the objects that the previous Checkpoint lacks."""

    task = models.ForeignKey("Task", models.CASCADE, related_name="checkpoints")
    step = models.PositiveIntegerField(help_text="It holds the work of all Steps up to this one.")
    base = models.CharField(max_length=64, blank=True, help_text="The commit on which its chain builds.")
    tree = models.CharField(max_length=64)
    head = models.CharField(max_length=64, blank=True, db_default="", help_text="The model's latest commit, if any.")
    pack = models.FileField()
    size = models.PositiveBigIntegerField()
    created_at = models.DateTimeField(db_default=Now())

    def __str__(self) -> str:
        return f"Checkpoint of Task {self.task_id} at Step {self.step}"
