from django.db import models
from django.db.models.functions import Now

from tasks.models.ids import new_id


class Thread(models.Model):
    """One topic, with all the Tasks that worked on it."""

    id = models.CharField(primary_key=True, max_length=12, default=new_id, editable=False)
    project = models.ForeignKey("Project", models.PROTECT, related_name="threads")
    title = models.CharField(max_length=200)
    created_at = models.DateTimeField(db_default=Now())

    def __str__(self) -> str:
        return self.title
