"""List the tools that exist: built in, from plug-ins, and from MCP servers."""

from functools import cache
from importlib.metadata import entry_points
from uuid import UUID

from tasks import policy
from tasks.policy import Policy
from workers.tools import control, files, memory, planning, pull_requests, schedules, search, shell
from workers.tools.base import Tool
from workers.tools.mcp.tools import tools_of
from workers.tools.web import tools as web

_BUILT_IN = [
    shell.shell,
    shell.command_output,
    shell.stop_command,
    files.read_file,
    files.write_file,
    files.edit_file,
    search.search,
    search.find_files,
    control.finish,
    control.ask,
    control.report,
    control.wait,
    control.subscribe,
    control.hand_back,
    planning.understand,
    planning.plan,
    planning.give_up,
    memory.recall,
    memory.read_reference,
    memory.remember,
    pull_requests.open_pull_request,
    schedules.schedule,
    schedules.schedules,
    web.fetch,
    web.web_search,
]


@cache
def tools() -> dict[str, Tool]:
    """Return the built-in and plug-in tools, always in one order, as the list is part of the cached prompt."""
    plugged_in = sorted((point.load() for point in entry_points(group="superagent.tools")), key=lambda tool: tool.name)
    return {tool.name: tool for tool in (*_BUILT_IN, *plugged_in)}


_available: tuple[UUID | None, dict[str, Tool]] = None, {}


def available(configured: Policy) -> dict[str, Tool]:
    """Return `tools()` and the MCP servers' tools, from their stored listings."""
    global _available
    stamp, known = _available
    if stamp != configured.stamp:
        known = tools() | {tool.name: tool for server in configured.tool_servers for tool in tools_of(server)}
        _available = configured.stamp, known
    return known


def names() -> dict[str, list[str]]:
    """Return each tool's name, with the names that a Role's patterns can test."""
    return {name: tool.testable for name, tool in available(policy.current()).items()}


def risks(configured: Policy) -> dict[str, str]:
    return {name: tool.risk for name, tool in available(configured).items()}
