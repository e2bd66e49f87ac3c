from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("tasks", "0011_salvage_and_patches"),
    ]

    operations = [
        migrations.AddField(
            model_name="role",
            name="installs",
            field=models.BooleanField(
                db_default=False,
                default=False,
                help_text="In a Project with `setup`, its `network` is at least `packages`.",
            ),
        ),
    ]
