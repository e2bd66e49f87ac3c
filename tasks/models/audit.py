import pgtrigger
from django.db import models
from django.db.models.functions import Now


class AuditEntry(models.Model):
    """Who did what, when and why. PostgreSQL itself refuses to change or remove one."""

    # No constraint, so that an entry outlives what it speaks of.
    task = models.ForeignKey("Task", models.DO_NOTHING, null=True, db_constraint=False, related_name="audit")
    actor = models.CharField(max_length=200)
    action = models.CharField(max_length=100)
    detail = models.JSONField(default=dict)
    created_at = models.DateTimeField(db_default=Now())

    class Meta:
        verbose_name_plural = "audit log"
        triggers = [
            pgtrigger.Protect(name="append_only", operation=pgtrigger.Update | pgtrigger.Delete),
            pgtrigger.Trigger(
                name="never_emptied",
                when=pgtrigger.Before,
                operation=pgtrigger.Truncate,
                level=pgtrigger.Statement,
                func="RAISE EXCEPTION 'The audit log cannot be emptied';",
            ),
        ]

    def __str__(self) -> str:
        return f"{self.actor}: {self.action}"
