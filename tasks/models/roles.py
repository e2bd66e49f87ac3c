"""The Role model, with the risk classes, permissions and network settings that it uses."""

from typing import Any, Final, Literal

from django.db import models
from django.utils.translation import gettext_lazy as _

from tasks.models.language_models import Effort

DEFAULT_ROLE = "coder"


# In a tool's rule, the permission of a call that no pattern matches.
OTHERWISE = "otherwise"

ToolRule = str | dict[str, Any]

Network = bool | Literal["packages"]
PACKAGES: Final = "packages"
# From the least access to the most.
NETWORKS: list[Network] = [False, PACKAGES, True]


class NetworkField(models.BooleanField):
    """A boolean column in which NULL stands for `packages`."""

    def from_db_value(self, value: bool | None, *_: object) -> Network:
        return self.to_python(value)

    def to_python(self, value: Any) -> Any:
        return PACKAGES if value in (None, PACKAGES) else super().to_python(value)

    def get_prep_value(self, value: Any) -> bool | None:
        return None if value in (None, PACKAGES) else super().get_prep_value(value)


class Risk(models.TextChoices):
    READ = "read"
    WRITE = "write"
    OUTWARD = "outward"
    IRREVERSIBLE = "irreversible"


class Permission(models.TextChoices):
    ALLOW = "allow"
    APPROVE = "approve"
    DENY = "deny"


class Role(models.Model):
    """A Worker's instructions, model and permissions."""

    name = models.SlugField(_("Name"), max_length=64, unique=True, allow_unicode=True)
    purpose = models.TextField(blank=True, help_text="One sentence on what this Role is for.")
    capability = models.SlugField(default="code", help_text="Its Tasks run in the pool with this name.")
    instructions = models.TextField(blank=True, help_text="Added to the Worker's prompt.")
    model = models.CharField(max_length=200, blank=True, help_text="Empty means the Workers' default model.")
    effort = models.CharField(
        max_length=16, choices=Effort, blank=True, db_default="", help_text="Replaces its model's."
    )
    tools = models.JSONField(
        null=True,
        blank=True,
        help_text='{"shell": "approve", …}; a tool that is not named is denied. With null, risk classes decide.',
    )
    network: Network = NetworkField(  # type: ignore[assignment]
        null=True, default=False, help_text="What its commands can reach: false, packages or true."
    )
    installs = models.BooleanField(
        default=False, db_default=False, help_text="In a Project with `setup`, its `network` is at least `packages`."
    )
    labels = models.JSONField(default=list, blank=True, help_text="What its executor must have, such as gpu.")
    input = models.JSONField(null=True, blank=True, help_text="A JSON Schema for its Tasks' input.")
    output = models.JSONField(null=True, blank=True, help_text="A JSON Schema for their output.")
    updated_at = models.DateTimeField(auto_now=True)

    class Meta:
        verbose_name = _("Role")
        verbose_name_plural = _("Roles")
        ordering = ["name"]

    def __str__(self) -> str:
        return self.name

    def rule_for(self, tool: str, risk: str) -> ToolRule:
        if self.tools is not None:
            return self.tools.get(tool) or self.tools.get(risk, Permission.DENY)
        return Permission.APPROVE if risk == Risk.IRREVERSIBLE else Permission.ALLOW

    def always_denies(self, tool: str, risk: str) -> bool:
        rule = self.rule_for(tool, risk)
        if isinstance(rule, str):
            return rule == Permission.DENY
        return rule[OTHERWISE] == Permission.DENY and not (rule.get(Permission.ALLOW) or rule.get(Permission.APPROVE))

    def network_for(self, *, has_setup: bool) -> Network:
        """`installs` opens nothing new: `setup` reaches the same hosts, and runs on a Task's changed files."""
        return self.network or (self.installs and has_setup and PACKAGES)

    def may_reach_out(self, tool: str) -> bool:
        """A URL or a query can leak data, so a web tool needs the full network, or to be named in `tools`."""
        return self.network is True or tool in (self.tools or {})
