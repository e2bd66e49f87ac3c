"""Finding what was said and done before. `tasks.actions.indexing` writes what this reads."""
