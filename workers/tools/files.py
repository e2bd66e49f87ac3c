"""The tools that read, write, edit and search files in the sandbox."""

import base64
from functools import cache
from typing import Annotated

from pydantic import Field

from tasks.models import Permission
from workers import permissions
from workers.context import prompts
from workers.tool_results import Result
from workers.tools.base import Context, Risk, tool

Path = Annotated[str, Field(min_length=1, description="Relative to the workspace's root.")]


def _in_sandbox(context: Context, op: str, path: str, **arguments: object) -> Result:
    answer = context.worker.workspace.call(op, context.call_id, path=path, **arguments)
    if ignored := answer.get("ignored"):
        text = f"{answer['text']}\n{prompts.say('ignored', paths=ignored)}"
        return Result(text, data={"path": path, "ignored": ignored})
    images = [base64.b64decode(answer["image"])] if "image" in answer else []
    return Result(answer["text"], data={"path": path}, images=images)


@tool(Risk.READ, follows_links=True)
def read_file(
    context: Context,
    path: Path,
    offset: Annotated[int, Field(ge=0, description="The first line to read, counting from 1.")] = 1,
    limit: Annotated[int, Field(ge=1, description="The most lines to read.")] = 1000,
) -> Result:
    """Read a text file, look at an image, or list a folder."""
    return _in_sandbox(context, "read", path, offset=max(offset, 1), limit=limit)


@tool(Risk.WRITE, follows_links=True)
def write_file(context: Context, path: Path, content: str) -> Result:
    """Create a file, or replace all of it. Missing folders are made."""
    return _in_sandbox(context, "write", path, content=content)


@tool(Risk.WRITE, follows_links=True)
def edit_file(context: Context, path: Path, old: str, new: str) -> Result:
    """Replace the one place where `old` occurs in a file with `new`.
    Quote `old` exactly, with enough of its surroundings to make it unique."""
    return _in_sandbox(context, "edit", path, old=old, new=new)


@tool(Risk.READ, follows_links=True)
def search(
    context: Context,
    pattern: Annotated[str, Field(min_length=1, description="A Perl-style regular expression.")],
    path: Annotated[str, Field(description="A file or folder to search in.")] = ".",
) -> Result:
    """Find the lines that match in the files that git does not ignore, as path:line:text."""
    worker, path = context.worker, path or "."
    answer = worker.workspace.call("search", context.call_id, path=path, pattern=pattern)
    rules = [rule for role in worker.task.roles if permissions.tests_path(rule := search.rule(role))]
    if not rules or not answer["paths"]:
        return Result(answer["text"], data={"path": path})

    def rulings(file: str) -> list[permissions.Ruling]:
        return [permissions.evaluate(rule, {"path": [file], "pattern": [pattern]}.__getitem__) for rule in rules]

    # A search of a folder must not show the files in it that the Role restricts.
    admitted = rulings(worker.workspace.resolve(path))

    @cache
    def may_see(file: str) -> bool:
        return all(r.permission == Permission.ALLOW or r == ok for r, ok in zip(rulings(file), admitted, strict=True))

    found = zip(answer["text"].split("\n"), answer["paths"], strict=True)
    lines = [line for line, file in found if not file or may_see(file)]
    return Result("\n".join(lines) or prompts.say("no_matches"), data={"path": path})
