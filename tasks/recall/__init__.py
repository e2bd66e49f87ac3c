"""Search earlier Events, Tasks, artifacts, Memories and documents. `tasks.actions.memory.indexing` writes the index."""
