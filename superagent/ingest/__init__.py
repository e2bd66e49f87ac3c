"""Store incoming Events, and decide all that needs no model."""
