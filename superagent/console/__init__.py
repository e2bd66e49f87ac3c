"""The console: the Django admin, and Flower behind its login."""
