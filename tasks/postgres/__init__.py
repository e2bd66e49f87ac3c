"""The database backend, and hand-written SQL."""
