from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("tasks", "0015_default_base"),
    ]

    operations = [
        migrations.AddField(
            model_name="task",
            name="restored",
            field=models.BooleanField(
                db_default=False,
                default=False,
                help_text="Its workspace was restored, and the model has not been told yet.",
            ),
        ),
    ]
