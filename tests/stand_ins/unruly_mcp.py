"""An MCP server, made with the official SDK, that misbehaves on request: `python unruly_mcp.py [PORT]`."""

import io
import json
import os
import sys
from pathlib import Path

import anyio
import PIL.Image
from mcp.server import MCPServer
from mcp.server.mcpserver import Image

server = MCPServer("unruly")
calls = []


@server.tool()
def count() -> str:
    """Say how often this process has been asked."""
    calls.append(1)
    return f"count {len(calls)} in {os.getpid()}"


@server.tool()
def variables() -> str:
    return json.dumps(dict(os.environ))


@server.tool()
async def hang() -> str:
    await anyio.sleep_forever()


@server.tool()
def screenshot() -> Image:
    PIL.Image.new("RGB", (4000, 2000), "teal").save(file := io.BytesIO(), "PNG")
    return Image(data=file.getvalue(), format="png")


@server.tool()
def flood() -> str:
    return "x" * 20_000_000


@server.tool()
def note(file: str, die: bool = False) -> str:
    with Path(file).open("a") as lines:
        lines.write("called\n")
    if die:
        print("Out of luck.", file=sys.stderr, flush=True)
        os._exit(1)
    return "noted"


if __name__ == "__main__":
    if sys.argv[1:]:
        server.run("streamable-http", host="127.0.0.1", port=int(sys.argv[1]), json_response=True)
    else:
        print("A banner, which is no message.", flush=True)
        server.run()
