"""The admin's pages. Importing a module registers its own."""

from superagent.console.admin import approvals, configuration, events, outbox, people, records, tasks, threads

__all__ = ["approvals", "configuration", "events", "outbox", "people", "records", "tasks", "threads"]
