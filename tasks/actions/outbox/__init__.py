"""Queue Notices and Effects, and record how their delivery ended."""
