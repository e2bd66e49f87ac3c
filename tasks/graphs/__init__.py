"""What a plan or a workflow may say, and whether it is sound. `tasks.actions.graphs.scheduler` runs it."""
