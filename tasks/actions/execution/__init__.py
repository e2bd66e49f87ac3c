"""Record a running Task: its lease, Steps, Commands, files and executor."""
