"""Change a Task: create, pause, cancel, retry, send a message, and end it."""
