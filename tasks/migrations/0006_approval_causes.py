import hashlib
from typing import Any

from django.db import migrations, models


def note_causes(apps: Any, schema_editor: object) -> None:
    """An Approval covers the causes that its text showed."""
    approvals = apps.get_model("tasks", "Approval").objects
    for id, cause in approvals.filter(task__ended_at=None).values_list("id", "cause"):
        covers = {hashlib.sha256(text.encode()).hexdigest()[:32] for text in (cause, *cause.split("\n"))}
        approvals.filter(id=id).update(covers=sorted(covers))


class Migration(migrations.Migration):
    dependencies = [
        ("tasks", "0005_use_and_sign_ons"),
    ]

    operations = [
        migrations.RemoveConstraint(
            model_name="approval",
            name="one_approval_for_a_call",
        ),
        migrations.AddField(
            model_name="approval",
            name="covers",
            field=models.JSONField(db_default=[], default=list, editable=False, help_text="A digest of each cause."),
        ),
        migrations.AddField(
            model_name="approval",
            name="irreversible",
            field=models.BooleanField(
                db_default=False, default=False, help_text="Its Task's asker may approve it only if no one else can."
            ),
        ),
        migrations.AddIndex(
            model_name="approval",
            index=models.Index(fields=["task", "call_id"], name="approval_of_call"),
        ),
        migrations.AddConstraint(
            model_name="approval",
            constraint=models.UniqueConstraint(
                condition=models.Q(("status", "pending")),
                fields=("task", "call_id"),
                name="one_pending_approval_for_a_call",
            ),
        ),
        migrations.RunPython(note_causes, migrations.RunPython.noop),
    ]
