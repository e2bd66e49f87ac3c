"""The hands: a standard-library program that holds workspaces and runs commands, and holds no platform secret."""
