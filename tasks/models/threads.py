"""Models for Threads, and the names that refer to them."""

from django.db import models
from django.db.models.functions import Now
from django.utils.translation import gettext_lazy as _

from tasks.models.ids import new_id


class Thread(models.Model):
    """One topic, with all its Events and Tasks."""

    id = models.CharField(primary_key=True, max_length=12, default=new_id, editable=False)
    project = models.ForeignKey("Project", models.PROTECT, related_name="threads")
    title = models.CharField(max_length=200)
    private = models.BooleanField(_("Private"), default=False, help_text="It began in a private conversation.")
    public = models.BooleanField(default=False, db_default=False, help_text="It began where outsiders could read.")
    merged_into = models.ForeignKey("self", models.PROTECT, null=True, blank=True, related_name="+")
    created_at = models.DateTimeField(db_default=Now())

    class Meta:
        verbose_name = _("Thread")
        verbose_name_plural = _("Threads")
        indexes = [models.Index(fields=["-created_at"], name="thread_by_age")]

    def __str__(self) -> str:
        return self.title


class Alias(models.Model):
    """A name by which a message can point at a Thread: a subject, a URL, `acme/shop#12` or `#12`."""

    thread = models.ForeignKey(Thread, models.CASCADE, related_name="aliases")
    name = models.CharField(max_length=500)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["name", "thread"], name="one_alias_for_a_name")]

    def __str__(self) -> str:
        return self.name
