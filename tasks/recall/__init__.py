"""Finding what was said and done before. `tasks.actions.memory.indexing` writes what this reads."""
