"""What the commands print, and how they read input."""
