"""Turn a Task's tree into the commits of its branch: the model's own if they are safe to keep, or else one.

Each commit is made again here, in the platform's name and with the Task's date, so a repeat gives the same hashes.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from tasks.text import path_patterns
from tasks.text.redaction import redact
from workers.git.changes import Change
from workers.git.mirrors import Mirror
from workers.git.repositories import TreeEntry
from workers.results.commit_messages import Messages
from workers.worker import Worker

MOST_COMMITS = 100
# A larger version of a file that a later commit replaces would stay in the repository for ever.
REPLACED_BYTES = 1_000_000


@dataclass(frozen=True)
class OwnCommit:
    """One of the model's commits, moved onto the branch's last commit."""

    tree: str
    message: str
    changes: dict[str, TreeEntry | None]
    merged: list[str]  # Its parents after the first.


def build(worker: Worker, tree: str, parent: str, messages: Messages, pushed: Sequence[str] = ()) -> str:
    """Return a commit of exactly `tree` that descends from `parent`. The mirror must have the checkpoints' objects.

    `pushed` are the model's heads whose commits `parent` has already.
    """
    mirror, date = worker.mirror, worker.task.created_at
    if not (final := _changes(mirror, parent, tree)):
        return parent
    own = own_commits(worker, parent, pushed) if messages.may_keep_commits else []
    if not own or not _may_keep(worker, own, parent, tree, final):
        said = [each.message for each in own if not _is_fixup(each)]
        return mirror.commit(tree, parent, messages.for_all(list(final), said), date)
    head = parent
    for each in own:
        head = mirror.commit(each.tree, head, messages.of(each.message, list(each.changes)), date, *each.merged)
    rest = mirror.changed_paths(head, tree)
    return mirror.commit(tree, head, messages.for_the_rest(rest), date) if rest else head


def own_commits(worker: Worker, parent: str, pushed: Sequence[str]) -> list[OwnCommit]:
    """Return the model's new commits, oldest first. There are none if its HEAD is not its own work on its base."""
    mirror, base, head = worker.mirror, worker.task.base_commit, worker.workspace.checkpoints.head
    if not head:
        return []

    def listed(*limits: str) -> list[list[str]]:
        options = "--ignore-missing", "--first-parent", "--parents", "--reverse", f"--max-count={MOST_COMMITS + 1}"
        return [row.split() for row in mirror.git_text("rev-list", *options, head, f"^{base}", *limits).splitlines()]

    line = listed()
    if not line or line[0][1:2] != [base] or listed("--not", "--branches", "--tags", "--remotes") != line:
        return []
    return list(_moved(mirror, listed(*(f"^{each}" for each in pushed)), mirror.tree_of(parent)))


def _moved(mirror: Mirror, line: list[list[str]], before: str) -> Iterator[OwnCommit]:
    """Apply each commit's changes to the branch, which may also have files that the model had left uncommitted."""
    for commit, parent, *merged in line:
        if before == mirror.tree_of(parent):
            tree = mirror.tree_of(commit)
        else:
            tree = mirror.with_entries(before, _changes(mirror, parent, commit))
        if changes := _changes(mirror, before, tree):
            message = mirror.git("cat-file", "commit", commit).partition(b"\n\n")[2].decode(errors="replace")
            yield OwnCommit(tree, message.strip(), changes, merged)
        before = tree


def _may_keep(worker: Worker, own: list[OwnCommit], parent: str, tree: str, final: dict[str, TreeEntry | None]) -> bool:
    """The guards and the approver see only the final change, so no commit may bring in more than that does."""
    mirror, project = worker.mirror, worker.task.project
    if any(_is_fixup(each) or not each.changes.keys() <= final.keys() for each in own):
        return False
    if merged := [commit for each in own for commit in each.merged]:
        targets = {mirror.resolve(worker.task.base), mirror.resolve("")}
        if not all(any(mirror.descends(target, commit) for target in targets) for commit in merged):
            return False
    replaced = {(path, entry) for each in own for path, entry in each.changes.items() if entry != final[path]}
    if not replaced:
        return True
    change = Change(mirror, parent, tree)
    patterns, protected = [*project.forbid_paths, *project.approve_paths], worker.remote and worker.remote.protected
    guarded = {
        path
        for name, path in change.names.items()
        if name.startswith(protected or ()) or any(path_patterns.matches(name, each) for each in patterns)
    }
    return not any(
        path in guarded or (entry and _may_hide_something(change, path, entry, project.id)) for path, entry in replaced
    )


def _may_hide_something(change: Change, path: str, entry: TreeEntry, project_id: int) -> bool:
    """Judge a version of a file that is in neither the old tree nor the new one."""
    if not entry.is_file or int(change.repository.git_text("cat-file", "-s", entry.object)) > REPLACED_BYTES:
        return True
    seen = {line for side in (change.old, change.new) for line in change.text(side.get(path)).split("\n")}
    unseen = "\n".join(line for line in change.text(entry).split("\n") if line not in seen)
    return "\0" in unseen or redact(unseen := unseen.encode(errors="replace").decode(), project_id) != unseen


def _is_fixup(commit: OwnCommit) -> bool:
    return commit.message.startswith(("fixup! ", "squash! ", "amend! "))


def _changes(mirror: Mirror, old: str, new: str) -> dict[str, TreeEntry | None]:
    """Return what each changed path becomes. None means that it is removed."""
    rows = mirror.git_text("diff-tree", "-r", "-z", "--raw", old, new).split("\0")[:-1]
    fields = ((about.split(), path) for about, path in zip(rows[::2], rows[1::2], strict=True))
    return {path: None if kind == "D" else TreeEntry(mode, blob) for (_, mode, _, blob, kind), path in fields}
