"""The tools of MCP servers. Only `connection` imports the SDK, which is slow to load."""
