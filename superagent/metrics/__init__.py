"""Metrics on how well the work goes, shared by the console, the API and Prometheus."""
