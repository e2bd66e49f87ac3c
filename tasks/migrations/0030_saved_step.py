from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("tasks", "0029_batches_and_pools")]

    operations = [
        migrations.AddField(
            model_name="task",
            name="saved_step",
            field=models.IntegerField(
                db_default=0, default=0, help_text="Its checkpoints have all that it wrote up to this Step."
            ),
        ),
    ]
