"""The HTTP API. Its views read the record, and change it only through `tasks.actions`."""
