"""The Worker's tools, a file for each family. Others plug in through the `superagent.tools` entry point."""

from workers.tools.base import Context, ErrorClass, Result, Risk, ToolError, tool

__all__ = ["Context", "ErrorClass", "Result", "Risk", "ToolError", "tool"]
