"""All writes to the database. Each action takes its actor, and writes its audit entry in the same transaction."""
