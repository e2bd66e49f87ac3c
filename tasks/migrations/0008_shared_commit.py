from django.db import migrations, models


class Migration(migrations.Migration):
    """Rename a field. Its column keeps its name."""

    dependencies = [("tasks", "0007_leases")]

    operations = [
        migrations.AlterField(
            "task",
            "line",
            models.JSONField(blank=True, db_column="line", help_text="Its files, for its graph.", null=True),
        ),
        migrations.RenameField("task", "line", "shared_commit"),
    ]
