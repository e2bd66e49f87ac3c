"""The admin's pages. Importing a module registers its own."""

from superagent.console.admin import (
    approvals,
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
