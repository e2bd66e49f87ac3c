"""Store a graph of child Tasks, and start each when it is ready."""
