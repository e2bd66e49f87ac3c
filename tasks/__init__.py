"""The record: every model, and the only functions that change one."""
