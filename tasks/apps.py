"""The Django app, and the default Project, Roles and Quotas that `migrate` creates."""

from django.apps import AppConfig
from django.apps import apps as installed_apps
from django.apps.registry import Apps
from django.db import transaction
from django.db.models.signals import post_migrate


class TasksConfig(AppConfig):
    name = "tasks"
    verbose_name = "superagent"

    def ready(self) -> None:
        post_migrate.connect(_add_built_ins, sender=self)


@transaction.atomic
def _add_built_ins(apps: Apps = installed_apps, **_: object) -> None:
    from tasks import default_roles, limits
    from tasks.access import group_names
    from tasks.models import DEFAULT_PROJECT

    # `migrate` passes the models as they are in the database, where they may not exist.
    try:
        project, role = apps.get_model("tasks", "Project"), apps.get_model("tasks", "Role")
        platform, quota = apps.get_model("tasks", "Platform"), apps.get_model("tasks", "Quota")
        group = apps.get_model("auth", "Group")
    except LookupError:
        return
    project.objects.get_or_create(name=DEFAULT_PROJECT)
    group.objects.bulk_create([group(name=name) for name in group_names(DEFAULT_PROJECT)], ignore_conflicts=True)
    # Only on the first run, so that a Role which an admin removed is not created again.
    if platform.objects.get_or_create()[1]:
        columns = {field.name for field in role._meta.fields}  # `restore` first migrates to an older format.
        for name, fields in default_roles.roles().items():
            role.objects.create(name=name, **{column: fields[column] for column in columns & fields.keys()})
        quota.objects.create(scope="task", tokens=limits.TOKENS_A_TASK)
        quota.objects.create(scope="project", period="day", tokens=limits.TOKENS_A_DAY)
