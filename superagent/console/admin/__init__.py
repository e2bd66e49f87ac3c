"""The admin's pages. Importing a module registers its own."""

from superagent.console.admin import (
    approvals,
    audit,
    channels,
    configuration,
    events,
    outbox,
    people,
    records,
    schedules,
    tasks,
    threads,
)

__all__ = [
    "approvals",
    "audit",
    "channels",
    "configuration",
    "events",
    "outbox",
    "people",
    "records",
    "schedules",
    "tasks",
    "threads",
]
