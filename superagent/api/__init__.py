"""The HTTP API. Its views read the models directly, and write only through `tasks.actions`."""
