"""The tools that read, write and edit files in the sandbox."""

import base64
from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field

from workers.context import prompts
from workers.tool_results import ErrorClass, Result, ToolError
from workers.tools.base import Context, Risk, tool

Path = Annotated[str, Field(min_length=1, description="Relative to the workspace's root.")]


class Edit(BaseModel):
    model_config = ConfigDict(extra="forbid")
    old: str
    new: str
    replace_all: bool | None = None


def _in_sandbox(context: Context, op: str, path: str, **arguments: object) -> Result:
    worker = context.worker
    answer = worker.workspace.call(op, context.call_id, path=path, known=[*worker.transcript.instructions], **arguments)
    text = answer["text"]
    data: dict[str, Any] = {"path": path}
    if ignored := answer.get("ignored"):
        text, data["ignored"] = f"{text}\n{prompts.say('ignored', paths=ignored)}", ignored
    # A small model loses the goal among more words.
    if (found := answer.get("instructions")) and not worker.model.constrained:
        may_read = read_file.reach(worker, {}, admitted=False)
        data["instructions"] = [[each["path"], each["text"]] for each in found if may_read(each["real"])]
    return Result(text, data=data, images=[base64.b64decode(answer["image"])] if "image" in answer else [])


@tool(Risk.READ, follows_links=True)
def read_file(
    context: Context,
    path: Path,
    offset: Annotated[int, Field(ge=0, description="The first line to read, counting from 1.")] = 1,
    limit: Annotated[int, Field(ge=1, description="The most lines to read.")] = 1000,
    column: Annotated[int, Field(ge=0)] = 1,
) -> Result:
    """Read a text file, look at an image, or list a folder."""
    return _in_sandbox(context, "read", path, offset=max(offset, 1), limit=limit, column=column)


@tool(Risk.WRITE, follows_links=True)
def write_file(context: Context, path: Path, content: str) -> Result:
    """Create a file, or replace all of it. Missing folders are made."""
    return _in_sandbox(context, "write", path, content=content)


@tool(Risk.WRITE, follows_links=True)
def edit_file(
    context: Context,
    path: Path,
    old: str | None = None,
    new: str | None = None,
    replace_all: bool = False,
    edits: Annotated[list[Edit] | None, Field(max_length=100, description="Several, in order; all or none.")] = None,
) -> Result:
    """Replace the one place where `old` occurs in a file with `new`, or make several `edits`.
    Quote `old` exactly, with enough of its surroundings to make it unique."""
    changes = [
        {**vars(each), "replace_all": replace_all if each.replace_all is None else each.replace_all}
        for each in edits or ()
    ]
    # Some models fill the arguments that they do not use with empty text.
    if old or new or not changes:
        if old is None or new is None:
            raise ToolError(ErrorClass.INPUT, prompts.say("incomplete_edit"))
        changes.insert(0, {"old": old, "new": new, "replace_all": replace_all})
    return _in_sandbox(context, "edit", path, changes=changes)
