"""Store incoming Events, and decide about those that need no model."""
