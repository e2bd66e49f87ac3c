"""The console: pages built on the Django admin, and Flower behind the same login."""
