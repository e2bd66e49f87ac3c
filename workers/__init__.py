"""The doing: the Worker loop, its gate, tools, model client and executor."""
