from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("tasks", "0008_shared_commit"),
    ]

    operations = [
        migrations.AddField(
            model_name="checkpoint",
            name="head",
            field=models.CharField(
                blank=True, db_default="", help_text="The model's latest commit, if any.", max_length=64
            ),
        ),
        migrations.AddField(
            model_name="project",
            name="base",
            field=models.TextField(
                blank=True,
                db_default="",
                help_text="The branch, tag or commit that Tasks start from. Empty means the default.",
            ),
        ),
        migrations.AddField(
            model_name="task",
            name="base",
            field=models.TextField(
                blank=True, db_default="", help_text="The branch, tag or commit that was asked for."
            ),
        ),
        migrations.AddField(
            model_name="task",
            name="setup_output",
            field=models.TextField(blank=True, db_default="", help_text="While `setup` runs, its latest lines."),
        ),
    ]
