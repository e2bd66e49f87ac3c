"""A Task's report on its own result: its decisions, what is unverified, and the Step behind each finding."""

from dataclasses import dataclass
from itertools import groupby
from typing import Any

from pydantic import BaseModel, ConfigDict, Field

from tasks.actions.graphs import scheduler
from tasks.models import Node, Step, Task
from tasks.steps import ResultStep

_SHORTEST_QUOTE = 8

Json = dict[str, Any]

MOST_ENTRIES = 200


class Finding(BaseModel):
    model_config = ConfigDict(coerce_numbers_to_str=True, str_max_length=2000)

    claim: str
    quote: str = Field(description="Exact words of a result or source that show it.")
    about: str = Field("", description="For a fact that others may find too: its short name,")
    value: str = Field("", description="and its short value.")


@dataclass(frozen=True)
class SelfReport:
    decisions: list[str]
    unverified: list[str]
    findings: list[Finding]

    def stored(self, task: Task, *, has_graph: bool) -> Json | None:
        """Build the stored report, including the children's. A claim whose quote the Task never read is unverified."""
        traced = _traced(self.findings, task) if self.findings else []
        whole = {
            "decisions": list(self.decisions),
            "unverified": [*self.unverified, *(finding["claim"] for finding in traced if not finding["step"])],
            "findings": [finding for finding in traced if finding["step"]],
        }
        if has_graph:
            whole["unverified"] += [f"The part {key} did not succeed." for key in scheduler.unfinished(task.id)]
            succeeded = Task.objects.filter(node__parent=task, node__state=Node.State.SUCCEEDED).exclude(account=None)
            for report in succeeded.order_by("created_at").values_list("account", flat=True):
                for name, entries in (report or {}).items():
                    whole[name] += entries
        kept = {name: entries[:MOST_ENTRIES] for name, entries in whole.items()}
        if more := sum(map(len, whole.values())) - sum(map(len, kept.values())):
            kept["unverified"].append(f"{more:,} more entries are only in the reports of its child Tasks.")
        return kept if any(kept.values()) else None


def _plain(text: str) -> str:
    return " ".join(text.casefold().split())


def _traced(findings: list[Finding], task: Task) -> list[Json]:
    """Find the first Step that contains each finding's quote."""
    traced: list[Json] = [{**finding.model_dump(), "task": task.id, "step": None, "source": ""} for finding in findings]
    read = task.steps.filter(kind__in=[Step.Kind.BRIEF, Step.Kind.RESULT, Step.Kind.MESSAGE]).order_by("number")
    for row in read.iterator():
        step = row.typed
        if isinstance(step, ResultStep) and step.error:
            continue  # A refusal may repeat the model's own words.
        text = _plain(step.words)
        source = step.source if isinstance(step, ResultStep) else getattr(step, "sender", row.kind)
        for finding in traced:
            quote = _plain(finding["quote"])
            if not finding["step"] and len(quote) >= _SHORTEST_QUOTE // (1 if quote.isascii() else 2) and quote in text:
                finding |= {"step": row.number, "source": source}
    return traced


def contradictions(report: Json | None) -> list[list[Json]]:
    """Return the groups of findings that give different values for the same thing."""

    def about(finding: Json) -> str:
        return _plain(finding["about"])

    named = sorted((f for f in (report or {}).get("findings", ()) if f["about"] and f["value"]), key=about)
    groups = (list(group) for _, group in groupby(named, about))
    return [group for group in groups if len({_plain(finding["value"]) for finding in group}) > 1]
