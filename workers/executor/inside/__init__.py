"""The code that runs inside a sandbox. It imports nothing from outside this folder."""
