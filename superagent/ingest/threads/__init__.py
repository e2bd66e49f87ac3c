"""Find the Thread that an Event belongs to."""
