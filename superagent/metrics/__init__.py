"""How well the work goes: the same figures for the console, the API and Prometheus."""
