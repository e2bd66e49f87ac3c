"""Merge so that each conflict leaves markers in the tree, where a later Worker finds it too."""

from workers.context import prompts
from workers.git.repositories import Repository


def merge_marking(repository: Repository, ours: str, theirs: str) -> tuple[str, list[str]]:
    """Merge two commits. Return the tree, and the files in it that mark a conflict.

    Git cannot mark a conflict over a binary, a link or a deletion. Each of those gets a note and the losing version.
    """
    tree, conflicts = repository.merge(ours, theirs)
    if not conflicts:
        return tree, []
    added: dict[str, bytes] = {}
    sides, unmarked = [ours, theirs], set(conflicts) - set(repository.in_conflict(tree))
    merged, *versions = ({path: file.object for path, file in repository.files(each)} for each in (tree, *sides))
    for path in unmarked:
        blobs = {side[path] for side in versions if path in side} - {merged.get(path)}
        others = {f"{path}.{blob[:7]}": repository.read(blob) for blob in sorted(blobs)}
        note = prompts.say("unmarked_conflict", path=path, others=list(others), sides=sides)
        added |= {f"{path}.conflict": f"{note}\n".encode(errors="replace"), **others}
    marked = [f"{path}.conflict" if path in unmarked else path for path in conflicts]
    return repository.with_files(tree, added) if added else tree, marked
