"""The Worker's tools, a file for each family. Others plug in through the `superagent.tools` entry point."""

from workers.tool_results import ErrorClass, Result, ToolError
from workers.tools.base import Context, Risk, tool

__all__ = ["Context", "ErrorClass", "Result", "Risk", "ToolError", "tool"]
