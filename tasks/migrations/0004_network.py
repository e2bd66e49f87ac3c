from django.db import migrations, models

import tasks.models.roles


class Migration(migrations.Migration):
    dependencies = [
        ("tasks", "0003_audiences"),
    ]

    operations = [
        # The column keeps its name, which the release before reads during a rollout.
        migrations.AlterField(
            model_name="executor",
            name="network",
            field=models.BooleanField(
                blank=True, db_column="network", help_text="It serves one Task at a time.", null=True
            ),
        ),
        migrations.RenameField(model_name="executor", old_name="network", new_name="pod"),
        migrations.AddField(
            model_name="project",
            name="hosts",
            field=models.JSONField(
                blank=True,
                db_default=[],
                default=list,
                help_text="What its sandboxes may also reach, as host or host:port.",
            ),
        ),
        migrations.AlterField(
            model_name="project",
            name="setup",
            field=models.TextField(blank=True, help_text="A command that prepares each new workspace."),
        ),
        migrations.AlterField(
            model_name="role",
            name="network",
            field=tasks.models.roles.NetworkField(
                default=False, help_text="What its commands can reach: false, packages or true.", null=True
            ),
        ),
        migrations.AddField(
            model_name="task",
            name="refused_hosts",
            field=models.JSONField(
                blank=True,
                db_default=[],
                default=list,
                help_text="Each `host` that its sandbox was refused, with a `remedy`.",
            ),
        ),
    ]
