from django.db import models

from tasks.models.commands import Isolation

DEFAULT_PROJECT = "default"


class Project(models.Model):
    """A body of work: its repository, how to prepare it, and how to prove a change."""

    name = models.SlugField(max_length=64, unique=True, allow_unicode=True)
    repo = models.TextField(blank=True, help_text="A git URL, or an absolute path on the Workers' host.")
    setup = models.TextField(blank=True, help_text="A command that prepares each new workspace. It has the network.")
    checks = models.JSONField(default=list, blank=True, help_text="Commands that must pass before a change succeeds.")
    env = models.JSONField(default=dict, blank=True, help_text="Variables for every command. The model can read them.")
    services = models.JSONField(
        default=list,
        blank=True,
        help_text='Started in each sandbox: [{"command": …, "ready": …}], where `ready` passes once it is up.',
    )
    isolation = models.CharField(
        max_length=16, choices=Isolation, default=Isolation.POD, help_text="The least isolation that it accepts."
    )
    memory_mb = models.PositiveIntegerField(default=4096, help_text="The most memory that one sandbox may use.")
    processes = models.PositiveIntegerField(default=512, help_text="The most processes that one sandbox may hold.")
    updated_at = models.DateTimeField(auto_now=True)

    class Meta:
        ordering = ["name"]

    def __str__(self) -> str:
        return self.name
