"""The admin's pages. Importing a module registers its own."""

from superagent.console.admin import configuration, people, records, tasks

__all__ = ["configuration", "people", "records", "tasks"]
