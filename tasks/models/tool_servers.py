"""The ToolServer model."""

import json
from typing import Any

from django.db import models
from django.utils.translation import gettext_lazy as _

from tasks import vault
from tasks.errors import Invalid

# Separates the server's name from the tool's name.
JOINT = "__"


class ToolServer(models.Model):
    """A service that provides tools: an MCP server, or the provider behind `web_search`."""

    class Kind(models.TextChoices):
        MCP = "mcp", "MCP"
        SEARXNG = "searxng", "SearXNG"
        BRAVE = "brave", "Brave Search"

    name = models.SlugField(_("Name"), max_length=24, unique=True)
    kind = models.CharField(max_length=16, choices=Kind, default=Kind.MCP)
    enabled = models.BooleanField(default=True)
    command = models.TextField(blank=True, help_text="Starts a server that speaks over stdio. No shell reads it.")
    url = models.CharField(max_length=500, blank=True)
    projects = models.JSONField(default=list, blank=True, help_text="The names of those that may use it, or all.")
    only = models.JSONField(default=list, blank=True, help_text="Patterns for the tools to offer. Empty means all.")
    risks = models.JSONField(default=dict, blank=True, help_text="By a tool's name or a pattern. The rest are outward.")
    timeout = models.PositiveIntegerField(default=60, help_text="Seconds for one call.")
    sealed = models.TextField(editable=False, blank=True, help_text="Its key, variables and headers, encrypted.")
    listing = models.JSONField(null=True, blank=True, editable=False, help_text="Its tools, once it has been asked.")
    asked_at = models.DateTimeField(null=True, blank=True, editable=False)
    error = models.TextField(blank=True, editable=False, help_text="Why it gave no listing when it was last asked.")
    updated_at = models.DateTimeField(auto_now=True)

    class Meta:
        verbose_name = _("tool server")
        verbose_name_plural = _("Tool servers")
        ordering = ["name"]

    def __str__(self) -> str:
        return self.name

    def serves(self, project: str) -> bool:
        return self.enabled and (not self.projects or project in self.projects)

    @property
    def secrets(self) -> dict[str, Any]:
        """Its `key`, `env` and `headers`, where they are set."""
        return dict(json.loads(vault.unseal(self.sealed))) if self.sealed else {}

    @secrets.setter
    def secrets(self, secrets: dict[str, Any]) -> None:
        self.sealed = vault.seal(json.dumps(secrets)) if secrets else ""

    @property
    def readable_secrets(self) -> dict[str, Any]:
        """The secrets, or {} if they were encrypted with an unknown key."""
        try:
            return self.secrets
        except Invalid:
            return {}
