"""An MCP server over HTTP that stands in for one of logs or metrics."""

import threading
from contextlib import contextmanager

from superagent.stack import ports
from tests.stack import until


def query(text: str) -> str:
    """Search the last hour."""
    return f"3 lines match {text}"


@contextmanager
def telemetry():
    import uvicorn
    from mcp.server import MCPServer  # Slow to import, and every pytest process collects this file.

    tools, port = MCPServer("telemetry", log_level="ERROR"), next(ports.free_ports())
    tools.add_tool(query)
    config = uvicorn.Config(tools.streamable_http_app(), port=port, log_config=None, timeout_graceful_shutdown=1)
    server = uvicorn.Server(config)
    threading.Thread(target=server.run, daemon=True).start()
    until("the server to start", lambda: server.started)
    try:
        yield f"http://127.0.0.1:{port}/mcp"
    finally:
        server.should_exit = True
