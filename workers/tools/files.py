import base64
from typing import Annotated

from pydantic import Field

from workers.tools.base import Context, Result, Risk, tool

Path = Annotated[str, Field(min_length=1, description="Relative to the workspace's root.")]


def _in_sandbox(context: Context, op: str, path: str, **arguments: object) -> Result:
    answer = context.worker.workspace.call(op, context.call_id, path=path, **arguments)
    images = [base64.b64decode(answer["image"])] if "image" in answer else []
    return Result(answer["text"], data={"path": path}, images=images)


@tool(Risk.READ)
def read_file(
    context: Context,
    path: Path,
    offset: Annotated[int, Field(ge=0, description="The first line to read, counting from 1.")] = 1,
    limit: Annotated[int, Field(ge=1, description="The most lines to read.")] = 1000,
) -> Result:
    """Read a text file, look at an image, or list a folder."""
    return _in_sandbox(context, "read", path, offset=max(offset, 1), limit=limit)


@tool(Risk.WRITE)
def write_file(context: Context, path: Path, content: str) -> Result:
    """Create a file, or replace all of it. Missing folders are made."""
    return _in_sandbox(context, "write", path, content=content)


@tool(Risk.WRITE)
def edit_file(context: Context, path: Path, old: str, new: str) -> Result:
    """Replace the one place where `old` occurs in a file with `new`.
    Quote `old` exactly, with enough of its surroundings to make it unique."""
    return _in_sandbox(context, "edit", path, old=old, new=new)


@tool(Risk.READ)
def search(
    context: Context,
    pattern: Annotated[str, Field(min_length=1, description="A Perl-style regular expression.")],
    path: Annotated[str, Field(description="A file or folder to search in.")] = ".",
) -> Result:
    """Find the lines that match in the files that git does not ignore, as path:line:text."""
    return _in_sandbox(context, "search", path or ".", pattern=pattern)
