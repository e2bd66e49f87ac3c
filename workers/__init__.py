"""Run Tasks: the Worker loop, its tools, the model client and the executor."""
