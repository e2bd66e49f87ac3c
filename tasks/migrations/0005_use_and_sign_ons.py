import django.db.models.deletion
import django.db.models.functions.datetime
from django.conf import settings
from django.contrib.postgres.fields import ArrayField
from django.db import migrations, models

PERIODS = ("minute", "hour", "day", "week", "month", "ever")
STARTS = {period: f"date_trunc('{period}', now(), 'UTC')" for period in PERIODS} | {"ever": "'2000-01-01T00:00Z'"}

# A Meter was kept only under a limit, and for one period. Where there is none, a Task's tokens count on the day that it
# was made. What a call under way holds counts as used.
COUNT_THE_PAST = f"""
WITH payer AS (
    SELECT task.id, payer.* FROM tasks_task task JOIN tasks_project project ON project.id = task.project_id, LATERAL (
        VALUES ('project', project.name), ('user', task.person), ('task', coalesce(task.root_id, task.id))
        UNION SELECT 'role', name FROM tasks_role WHERE id = task.role_id OR task.bounds @> to_jsonb(id)
    ) AS payer (scope, name) WHERE payer.name <> ''
), use (id, measure, amount, at) AS (
    SELECT id, 'tokens', (prompt_tokens + completion_tokens)::float8, created_at FROM tasks_task
    UNION ALL SELECT id, 'cost', coalesce(cost, 0), created_at FROM tasks_task
    UNION ALL SELECT task_id, 'calls:' || (data ->> 'tool'), 1, created_at FROM tasks_step
    WHERE kind = 'result' AND data ->> 'risk' IS NOT NULL
), counted AS (
    SELECT scope, name, measure,
        {", ".join(f'sum(amount) FILTER (WHERE at >= {STARTS[each]}) AS "{each}"' for each in PERIODS)}
    FROM use JOIN payer USING (id) GROUP BY scope, name, measure
    UNION ALL SELECT scope, name, measure,
        {", ".join(f"CASE WHEN period = '{each}' AND starts = {STARTS[each]} THEN used + held END" for each in PERIODS)}
    FROM tasks_meter
)
INSERT INTO quota_meter (scope, name, measure, {", ".join(PERIODS)})
SELECT scope, name, measure, {", ".join(f"coalesce(max(counted.{each}), 0)" for each in PERIODS)}
FROM counted GROUP BY scope, name, measure
"""

# Their time starts now.
NOTE_SIGN_ONS = """
INSERT INTO tasks_signon (user_id, admitted_at)
SELECT id, now() FROM auth_user WHERE username <> 'admin' AND username IN (
    SELECT actor FROM tasks_auditentry WHERE action = 'login.succeeded' AND detail ->> 'by' = 'sso'
)
"""


class Migration(migrations.Migration):
    dependencies = [
        ("tasks", "0004_network"),
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

    operations = [
        migrations.AddField(
            model_name="rule",
            name="input",
            field=models.JSONField(blank=True, help_text="The input of each Task that it starts.", null=True),
        ),
        migrations.AddField(
            model_name="schedule",
            name="input",
            field=models.JSONField(blank=True, help_text="The input of each run.", null=True),
        ),
        migrations.AddField(
            model_name="schedule",
            name="error",
            field=models.TextField(blank=True, db_default="", editable=False, help_text="Why its run is put off."),
        ),
        # The release before this one uses tasks_meter and tasks_reservation during a rollout. The next may drop them.
        migrations.SeparateDatabaseAndState(
            state_operations=[migrations.DeleteModel(name="Meter"), migrations.DeleteModel(name="Reservation")]
        ),
        migrations.CreateModel(
            name="Reservation",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("meters", ArrayField(base_field=models.BigIntegerField(), size=None)),
                ("amounts", ArrayField(base_field=models.FloatField(), size=None)),
                (
                    "task_id",
                    models.CharField(blank=True, help_text="With `fence`, the lease that it ends with.", max_length=12),
                ),
                ("fence", models.PositiveIntegerField(default=0)),
                ("expires_at", models.DateTimeField(db_default=django.db.models.functions.datetime.Now())),
            ],
            options={"db_table": "quota_reservation"},
        ),
        migrations.CreateModel(
            name="Meter",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                (
                    "scope",
                    models.CharField(
                        choices=[("task", "Task"), ("role", "Role"), ("project", "Project"), ("user", "User")],
                        max_length=8,
                    ),
                ),
                ("name", models.TextField()),
                ("measure", models.TextField()),
                ("held", models.FloatField(db_default=0, help_text="Reserved for calls that are under way.")),
                ("counted_at", models.DateTimeField(db_default=django.db.models.functions.datetime.Now())),
                *((period, models.FloatField(db_default=0)) for period in PERIODS),
            ],
            options={
                "db_table": "quota_meter",
                "constraints": [
                    models.UniqueConstraint(fields=("scope", "name", "measure"), name="one_meter_for_a_name")
                ],
            },
        ),
        migrations.RunSQL([COUNT_THE_PAST], migrations.RunSQL.noop),
        migrations.CreateModel(
            name="RevokedToken",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("digest", models.CharField(max_length=64, unique=True)),
            ],
        ),
        migrations.CreateModel(
            name="SignOn",
            fields=[
                (
                    "user",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE,
                        primary_key=True,
                        related_name="sign_on",
                        serialize=False,
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
                ("admitted_at", models.DateTimeField()),
            ],
        ),
        migrations.RunSQL([NOTE_SIGN_ONS], migrations.RunSQL.noop),
    ]
