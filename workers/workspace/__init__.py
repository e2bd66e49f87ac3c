"""The Worker's side of a workspace: the executor's client, and checkpoints."""
