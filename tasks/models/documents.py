"""Models for shared documents and their revisions."""

from django.db import models
from django.db.models.functions import Now
from django.utils.translation import gettext_lazy as _

# The Router and the Workers always read the documents of this name.
INSTRUCTIONS = "instructions"


class SharedDocument(models.Model):
    """Prose that people write for the agent."""

    project = models.ForeignKey(
        "Project", models.PROTECT, null=True, blank=True, related_name="documents", help_text="Empty means all."
    )
    name = models.SlugField(_("Name"), max_length=64, allow_unicode=True)
    text = models.TextField(blank=True)
    updated_at = models.DateTimeField(auto_now=True)

    class Meta:
        verbose_name = _("document")
        verbose_name_plural = _("Documents")
        ordering = ["name", "id"]
        constraints = [
            models.UniqueConstraint(fields=["project", "name"], nulls_distinct=False, name="one_document_for_a_name")
        ]

    def __str__(self) -> str:
        return f"{self.project}/{self.name}" if self.project else self.name


class Revision(models.Model):
    """One saved version of a document's text."""

    document = models.ForeignKey(SharedDocument, models.CASCADE, related_name="revisions")
    text = models.TextField(blank=True)
    author = models.CharField(max_length=200)
    created_at = models.DateTimeField(db_default=Now())

    def __str__(self) -> str:
        return f"{self.document} by {self.author}"
