"""The executor: a standard-library program that keeps workspaces and runs commands. It has no platform secrets."""
