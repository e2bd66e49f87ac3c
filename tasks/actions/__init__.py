"""Every change to the record: a function that takes its actor, and audits in the same transaction."""
