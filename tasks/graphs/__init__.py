"""The format and validation of plans and workflows. `tasks.actions.graphs.scheduler` runs them."""
