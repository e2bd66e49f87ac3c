"""The Worker loop, and the gate that every model call and tool call passes."""
