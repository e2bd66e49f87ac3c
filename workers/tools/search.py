"""The tools that find files by name and by content."""

from typing import Annotated, Any

from pydantic import Field

from workers.context import prompts
from workers.tool_results import ErrorClass, Result, ToolError
from workers.tools.base import Context, Risk, tool

PAGE_MATCHES = 100
PAGE_FILES = 200

Folder = Annotated[str, Field(description="A file or folder; it may be an ignored one.")]
Offset = Annotated[int, Field(ge=0)]


@tool(Risk.READ, follows_links=True)
def search(
    call: Context,
    pattern: Annotated[str, Field(min_length=1, description="A Perl-style regular expression.")],
    path: Folder = ".",
    glob: str = "",
    type: Annotated[str, Field(description="Such as py or rust.")] = "",
    context: Annotated[int, Field(ge=0, le=50, description="Lines around each match.")] = 0,
    ignore_case: bool = False,
    files_only: bool = False,
    offset: Offset = 1,
) -> Result:
    """Find the lines that match in the files that git does not ignore, as path:line:text."""
    path, offset, what = path or ".", max(offset, 1), {"pattern": pattern, "ignore_case": ignore_case}
    answer = call.worker.workspace.call("find", call.call_id, path=path, glob=glob, type=type, **what)
    may_see = search.reach(call.worker, {"path": path, "glob": glob, "type": type, **what}, admitted=True)
    counts = {name: count for name, count in answer["files"] if may_see(name)}
    if files_only or not counts:
        return _list(path, [f"{name}:{count}" for name, count in counts.items()], offset, answer)

    total, before, skip = sum(counts.values()), 0, 0
    _require_result(offset, total)
    files: list[str] = []
    for name, count in counts.items():
        if before + count >= offset and before < offset - 1 + PAGE_MATCHES:
            skip = skip if files else offset - 1 - before
            files.append(name)
        before += count
    paging = {"files": files, "context": context, "skip": skip, "limit": PAGE_MATCHES}
    page = call.worker.workspace.call("matches", call.call_id, **paging, **what)
    return _page(path, page["text"], offset, page["shown"], total, answer, files=len(counts))


@tool(Risk.READ, follows_links=True)
def find_files(
    call: Context,
    glob: Annotated[str, Field(min_length=1, description="Such as *.py (at any depth) or src/**/*.{ts,tsx}.")],
    path: Folder = ".",
    offset: Offset = 1,
) -> Result:
    """List the files that match a glob and that git does not ignore."""
    path, no_content = path or ".", {"type": "", "pattern": "", "ignore_case": False}
    answer = call.worker.workspace.call("find", call.call_id, path=path, glob=glob, **no_content)
    # A Role that keeps files out of searches keeps their names out of this one too.
    tests = [
        each.reach(call.worker, {"path": path, "glob": glob}, admitted=each is find_files)
        for each in (find_files, search)
    ]
    return _list(
        path, [name for name, _ in answer["files"] if all(test(name) for test in tests)], max(offset, 1), answer
    )


def _list(path: str, lines: list[str], offset: int, answer: dict[str, Any]) -> Result:
    if not lines:
        return Result(prompts.say("no_matches", complete=answer["complete"]), data={"path": path})
    _require_result(offset, len(lines))
    page = lines[offset - 1 : offset - 1 + PAGE_FILES]
    return _page(path, "\n".join(page), offset, len(page), len(lines), answer, files=0)


def _page(path: str, text: str, offset: int, shown: int, total: int, answer: dict[str, Any], *, files: int) -> Result:
    counts = {"first": offset, "last": offset + shown - 1, "total": total, "files": files}
    return Result(f"{text}\n{prompts.say('found', complete=answer['complete'], **counts)}", data={"path": path})


def _require_result(offset: int, total: int) -> None:
    if offset > total:
        raise ToolError(ErrorClass.INPUT, prompts.say("past_the_results", total=total))
