"""The definition of each figure: a ratio of sums over Tallies, so one formula serves a Project, a Role or a day."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from enum import StrEnum
from typing import TYPE_CHECKING

from django.utils.translation import gettext_lazy as _

if TYPE_CHECKING:
    from django_stubs_ext import StrOrPromise

# Totals by field name of Tally or Overhead. The key `tasks` is the number of Tallies.
Sums = Mapping[str, float]


class Unit(StrEnum):
    SHARE = "share"
    COUNT = "count"
    SECONDS = "seconds"
    DOLLARS = "dollars"


@dataclass(frozen=True)
class Part:
    """One component of a Figure, such as the Router's part of the cost."""

    name: str
    title: StrOrPromise
    field: str
    # The field that counts the calls which `field` leaves out because their price is unknown.
    unpriced: str = ""


@dataclass(frozen=True)
class Reading:
    """A Figure's value for one group of Tasks. It is None if there was nothing to measure, or a price is unknown."""

    value: float | None
    parts: dict[str, float | None]
    sample: int
    # If a price is unknown: the total of the costs that are known.
    at_least: float | None = None


@dataclass(frozen=True)
class Figure:
    """A metric: the sum of the field or Parts in `of`, divided by the sum of the field `per`."""

    name: str
    title: StrOrPromise
    meaning: StrOrPromise
    unit: Unit
    of: str | tuple[Part, ...]
    per: str = "tasks"

    @property
    def parts(self) -> tuple[Part, ...]:
        return () if isinstance(self.of, str) else self.of

    def read(self, sums: Sums) -> Reading:
        sample = int(sums.get(self.per, 0))
        if not sample:
            return Reading(None, {}, 0)
        if isinstance(self.of, str):
            return Reading(sums[self.of] / sample, {}, sample)
        # Overhead is not recorded by Role, so a Role's sums lack those parts.
        parts = [part for part in self.of if part.field in sums]
        values = {part.name: None if sums.get(part.unpriced) else sums[part.field] / sample for part in parts}
        known = sum(sums[part.field] for part in parts) / sample
        return Reading(None, values, sample, known) if None in values.values() else Reading(known, values, sample)


_WORKERS, _ROUTER, _WATCHDOG = _("Workers"), _("Router"), _("Watchdog")

SECTIONS: dict[StrOrPromise, tuple[Figure, ...]] = {
    _("Results"): (
        Figure(
            "completion_rate",
            _("Completion rate"),
            _("The share of Tasks that succeeded, leaving out speculative ones that nobody promoted."),
            Unit.SHARE,
            "succeeded",
            per="wanted",
        ),
        Figure(
            "evidence_coverage",
            _("Evidence coverage"),
            _("The share of successes on which checks ran and passed."),
            Unit.SHARE,
            "verified",
            per="succeeded",
        ),
        Figure(
            "continuous_runtime_seconds",
            _("Continuous runtime"),
            _("A Task's longest stretch of work without stopping for a person or an event, on average."),
            Unit.SECONDS,
            "unaided_seconds",
            per="started",
        ),
    ),
    _("Attention"): (
        Figure(
            "interventions_per_task",
            _("Interventions per Task"),
            _("Times that the Watchdog stepped in, or a person paused, resumed, took over or sent back."),
            Unit.COUNT,
            (Part("watchdog", _WATCHDOG, "watchdog_interventions"), Part("people", _("People"), "human_interventions")),
        ),
        Figure(
            "interruptions_per_task",
            _("Interruptions per Task"),
            _("Messages about a Task that were sent to people."),
            Unit.COUNT,
            "interruptions",
        ),
        Figure(
            "approval_wait_seconds",
            _("Approval wait"),
            _("From the request for an Approval until it was decided or expired, on average."),
            Unit.SECONDS,
            "approval_seconds",
            per="approvals",
        ),
    ),
    _("Speed"): (
        Figure(
            "start_latency_seconds",
            _("Latency to start"),
            _("From a Task's creation until a Worker took it, on average."),
            Unit.SECONDS,
            "start_seconds",
            per="started",
        ),
        Figure(
            "finish_latency_seconds",
            _("Latency to finish"),
            _("From a Task's creation until it succeeded, with all its waits, on average."),
            Unit.SECONDS,
            "finish_seconds",
            per="succeeded",
        ),
        Figure(
            "stall_seconds_per_task",
            _("Stall time per Task"),
            _("Time lost to a dead or hung Worker, to an outage, or to being stopped by the platform for a person."),
            Unit.SECONDS,
            "stall_seconds",
        ),
    ),
    _("Reliability"): (
        Figure(
            "recovery_rate",
            _("Recovery rate"),
            _("Of the times that a Task lost its Worker, the share in which it continued without help."),
            Unit.SHARE,
            "recoveries",
            per="losses",
        ),
        Figure(
            "recovery_seconds",
            _("Recovery time"),
            _("From a lost lease being taken back until the Task's next Step, on average."),
            Unit.SECONDS,
            "recovery_seconds",
            per="recoveries",
        ),
        Figure(
            "retries_per_task",
            _("Retries per Task"),
            _("Model calls that were postponed for another try, and Tasks that retried another Task."),
            Unit.COUNT,
            (Part("model_calls", _("Model calls"), "model_retries"), Part("tasks", _("Whole Tasks"), "is_retry")),
        ),
        Figure(
            "error_rate",
            _("Errors by type"),
            _("The share of tool calls that failed, by where the fault lay."),
            Unit.SHARE,
            (
                Part("input", _("Input"), "input_errors"),
                Part("tool", _("Tool"), "tool_errors"),
                Part("environment", _("Environment"), "environment_errors"),
                Part("permission", _("Permission"), "permission_errors"),
            ),
            per="tool_calls",
        ),
    ),
    _("Spending"): (
        Figure(
            "cost_per_task",
            _("Cost per Task"),
            _("What models cost in US dollars, over the number of Tasks; a Role's figure is its Workers' alone."),
            Unit.DOLLARS,
            (
                Part("workers", _WORKERS, "cost", "unpriced"),
                Part("router", _ROUTER, "router_cost", "router_unpriced"),
                Part("watchdog", _WATCHDOG, "watchdog_cost", "watchdog_unpriced"),
            ),
        ),
        Figure(
            "tokens_per_task",
            _("Tokens per Task"),
            _("Tokens that models read and wrote, over the number of Tasks; a Role's figure is its Workers' alone."),
            Unit.COUNT,
            (
                Part("workers", _WORKERS, "tokens"),
                Part("router", _ROUTER, "router_tokens"),
                Part("watchdog", _WATCHDOG, "watchdog_tokens"),
            ),
        ),
    ),
}
FIGURES = [figure for figures in SECTIONS.values() for figure in figures]
