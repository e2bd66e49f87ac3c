from django.db import migrations, models


def fence() -> models.Field:
    return models.PositiveIntegerField(db_default=0, default=0, editable=False, help_text="It rises with each lease.")


class Migration(migrations.Migration):
    dependencies = [("tasks", "0006_approval_causes")]

    operations = [
        migrations.AddField("channel", "fence", fence()),
        migrations.AddField("effect", "fence", fence()),
        migrations.AddField("event", "fence", fence()),
        # The column stays, since processes of the last release still read it during a rolling upgrade.
        migrations.AlterField(
            "event", "claim", models.CharField(blank=True, db_default="", editable=False, max_length=32)
        ),
        migrations.SeparateDatabaseAndState(state_operations=[migrations.RemoveField("event", "claim")]),
    ]
