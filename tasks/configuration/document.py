from functools import cache
from importlib.metadata import EntryPoint, entry_points
from typing import Annotated, Self, get_args

from pydantic import AfterValidator, ValidationError

from tasks.configuration.error_messages import explain
from tasks.configuration.governance import DocumentSpec, ModelSpec, QuotaSpec
from tasks.configuration.permissions import Tools
from tasks.configuration.rules import RuleSpec
from tasks.configuration.schedules import ScheduleSpec
from tasks.configuration.specs import ChannelSpec, ProjectSpec, RoleSpec, Spec
from tasks.configuration.tool_servers import ToolServerSpec, open_servers
from tasks.configuration.values import Settings
from tasks.configuration.workflows import WorkflowSpec
from tasks.errors import Invalid


@cache
def channel_kinds() -> dict[str, EntryPoint]:
    """The kinds of channel that are installed. None is imported until it is used."""
    return {point.name: point for point in entry_points(group="superagent.channels")}


def _each_once(specs: list[Spec]) -> list[Spec]:
    seen = set()
    for spec in specs:
        if spec.label.casefold() in seen:
            raise ValueError(f"the name {spec.label!r} is given twice")
        seen.add(spec.label.casefold())
    return specs


class Document(Settings):
    """Sections are applied in this order, so each may name the rows of those above it."""

    key_word = "section"

    projects: Annotated[list[ProjectSpec], AfterValidator(_each_once)] = []
    tool_servers: Annotated[list[ToolServerSpec], AfterValidator(_each_once)] = []
    roles: Annotated[list[RoleSpec], AfterValidator(_each_once)] = []
    workflows: Annotated[list[WorkflowSpec], AfterValidator(_each_once)] = []
    channels: Annotated[list[ChannelSpec], AfterValidator(_each_once)] = []
    rules: Annotated[list[RuleSpec], AfterValidator(_each_once)] = []
    schedules: Annotated[list[ScheduleSpec], AfterValidator(_each_once)] = []
    quotas: Annotated[list[QuotaSpec], AfterValidator(_each_once)] = []
    models: Annotated[list[ModelSpec], AfterValidator(_each_once)] = []
    documents: Annotated[list[DocumentSpec], AfterValidator(_each_once)] = []

    @classmethod
    def read(cls, typed: object, tools: Tools) -> Self:
        try:
            return cls.model_validate(
                typed, context={"tools": tools, "servers": open_servers(typed), "channel_kinds": channel_kinds()}
            )
        except ValidationError as error:
            raise Invalid(explain(error.errors()[0], typed)) from None

    @classmethod
    def sections(cls) -> dict[str, type[Spec]]:
        return {name: get_args(field.annotation)[0] for name, field in cls.model_fields.items()}

    def entries(self) -> list[tuple[str, Spec]]:
        return [(section, spec) for section in self.sections() for spec in getattr(self, section)]
