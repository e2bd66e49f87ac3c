"""The section `rules`."""

from typing import Annotated, Any

from pydantic import Field

from tasks import limits
from tasks.configuration import inputs
from tasks.configuration.conditions import Conditions
from tasks.configuration.specs import Spec
from tasks.configuration.times import Seconds
from tasks.configuration.values import Link, Share, Text, choice, line
from tasks.models import Rule


class RuleSpec(Spec):
    table = Rule
    private = frozenset({"when", "instructions", "input"})
    needed = frozenset({"then"})

    order: int = Field(0, ge=-(10**6), le=10**6)
    enabled: bool = True
    when: Conditions = Conditions()
    then: Annotated[str, choice(Rule.Then)] = ""
    instructions: Text = ""
    project: Link = None
    role: Link = None
    workflow: Link = None
    input: inputs.Input = None
    priority: int = Field(0, ge=-limits.PRIORITY, le=limits.PRIORITY)
    confidence: Share | None = None
    debounce: Seconds = 0
    group_by: Annotated[str, line(200)] = ""

    def changes_to(self, row: Rule) -> dict[str, Any]:
        return inputs.read(self.given(), row)
