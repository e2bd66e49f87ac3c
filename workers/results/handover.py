"""Give a Task's files to a person: as a branch and a diff, or with no repository, as the files themselves."""

import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, nullcontext

from tasks.actions.execution import artifacts, commands
from tasks.actions.execution.artifacts import Content
from tasks.actions.tasks import acceptance
from tasks.errors import NoSpace
from tasks.models import Artifact
from tasks.text import references
from workers.errors import NeedsHuman
from workers.executor.protocol import Refusal
from workers.git import bases, lfs, repositories
from workers.git.changes import Change
from workers.git.mirrors import Mirror, UnknownBase
from workers.git.repositories import Repository
from workers.git.sources import LocalClone, is_local
from workers.results import commits
from workers.results.commit_messages import Messages, Words
from workers.worker import Worker

MOST_FILES = 100


def hand_over(worker: Worker, tree: str, words: Words) -> None:
    """Store the artifacts of finished work, and push a branch if the repository is local."""
    task, files, diff = worker.task, worker.state.files, store_artifacts(worker, tree)
    # A branch from an earlier try must get the tree that is checked now, even if that equals the start again.
    if files.last_write and is_local(task.repo) and ((diff and tree != files.start_tree) or task.head_commit):
        _push(worker, worker.mirror, tree, words)


def store_artifacts(worker: Worker, tree: str) -> bytes:
    """Store the diff and return it. With no repository, store the files."""
    if not worker.state.files.last_write:
        return b""
    with repository_of(worker) as repository:
        if not worker.task.repo:
            artifacts.replace(worker.lease, _files(repository, tree))
            return b""
        diff = repository.patch(worker.task.base_commit, tree)
    artifacts.replace(worker.lease, [Content(Artifact.Kind.DIFF, "changes.diff", diff)] if diff else [])
    return diff


def give_to_person(worker: Worker) -> None:
    """Stop the Task, and give its unchecked files to the person who takes it over."""
    worker.workspace.count_unrecorded_writes()
    worker.workspace.save_before_parking()
    commands.abandon(worker.lease)
    said = hand_over_unfinished(worker)
    if worker.task.opened and worker.workspace.checkpoints.may_be_behind:
        said = f"Its executor could not save its latest edits, so they may be missing. {said}"
    acceptance.handed_over(worker.lease, said)


def hand_over_unfinished(worker: Worker) -> str:
    """Put the latest checkpoint where the person who takes the Task over can get it, and say where that is."""
    try:
        where = _save_unfinished(worker)
    except NoSpace:
        raise
    except (NeedsHuman, Refusal) as error:
        where = f"Its files could not be put on a branch: {error}"
    return f"{worker.task.taken_over_by} took it over. {where}"


def _save_unfinished(worker: Worker) -> str:
    task, checkpoints = worker.task, worker.workspace.checkpoints
    if (tree := checkpoints.tree) == worker.state.files.base_tree:
        return f"It has changed nothing{f' since commit {task.base_commit[:12]}' if task.base_commit else ''}."
    store_artifacts(worker, tree)
    if not task.repo:
        return "Its files are its artifacts."
    mirror, protected = worker.mirror, worker.remote.protected if worker.remote else ()
    if protected and any(
        path.startswith(protected) for path in Change(mirror, new_since(worker, task.base_commit), tree).names
    ):
        return "It changes what the forge runs, so it was not pushed; its diff is among its artifacts."
    messages = Messages(worker, Words("Unfinished work"), earned=())
    commit = commits.build(worker, tree, task.base_commit, messages)
    # Each commit gets a new branch, so a repeat is harmless and nobody's work is overwritten.
    branch = f"superagent-unfinished/{task.id}-{commit[:7]}"
    worker.active.check()
    if not mirror.tip(branch):
        mirror.push(commit, branch, expected="")
    where = f"Its unchecked work is on the branch {branch}."
    if paths := lfs.plain_blobs(mirror, task.base_commit, tree, checkpoints.head):
        where += f" Before you merge it, move the content of these files from git to LFS: {', '.join(paths[:10])}"
    return where


def new_since(worker: Worker, parent: str) -> str:
    """Return the commit to compare a new branch with, if its work builds on `parent`.

    That may be a pull request's head or a loose commit, perhaps a stranger's, whose changes are then pushed too.
    """
    task, mirror = worker.task, worker.mirror
    if worker.state.files.base_step == 1 and (task.branch or not (task.base or task.follows_id)):
        return parent
    try:
        target = mirror.resolve(bases.target_branch(mirror, task.base))
    except UnknownBase:  # Its base branch has been deleted.
        target = mirror.resolve("")
    return parent if mirror.descends(target, parent) else target


def current_diff(worker: Worker) -> str:
    """Return the diff of the latest checkpoint against the base, for a person to read."""
    checkpoints = worker.workspace.checkpoints
    if checkpoints.tree == worker.state.files.base_tree:
        return ""
    with repository_of(worker) as repository:
        return repository.diff(worker.state.files.base_tree, checkpoints.tree)


@contextmanager
def repository_of(worker: Worker, packs: Iterable[bytes] | None = None) -> Iterator[Repository]:
    """Open a repository with the Task's base and these packs, by default those of all its checkpoints."""
    packs = worker.workspace.checkpoints.packs() if packs is None else packs
    with nullcontext(worker.mirror) if worker.task.repo else repositories.scratch() as repository:
        if isinstance(repository, Mirror):
            repository.fetch(worker.task.base_commit)
        repository.add_packs(packs)
        yield repository


def _files(repository: Repository, tree: str) -> list[Content]:
    files = repository.files(tree)
    # A symlink could lead out of the folder that files are saved in, so symlinks go only in the archive.
    plain = [(path, file) for path, file in files if file.is_file] if len(files) <= MOST_FILES else []
    contents = [
        Content(Artifact.Kind.FILE, path, repository.read(file.object), file.is_executable) for path, file in plain
    ]
    if len(plain) < len(files):
        contents.append(Content(Artifact.Kind.ARCHIVE, "files.zip", repository.archive(tree)))
    return contents


def _push(worker: Worker, mirror: Mirror, tree: str, words: Words) -> None:
    """Push the tree to the Task's branch, or to a new one if a person is working on that. This is safe to repeat."""
    task = worker.task
    earned = [int(name[1:]) for name in references.mentioned_in(task.goal) if name.startswith("#")]
    commit = commits.build(worker, tree, task.base_commit, Messages(worker, words, earned))
    # Git cannot have both a branch `superagent` and one below it.
    own = f"superagent{'-' if mirror.tip('superagent') else '/'}{task.id}"
    in_use = _checked_out(task.repo)
    for branch in dict.fromkeys([task.branch or own, own, f"{own}-{commit[:7]}"]):
        tip = mirror.tip(branch)
        if tip != commit:
            is_ours = tip in ("", task.base_commit) or mirror.is_made_by(mirror.fetch(tip), task.id)
            if branch in in_use or not is_ours:
                continue
            worker.active.check()
            mirror.push(commit, branch, expected=tip)
        return worker.active.update(branch=branch, head_commit=commit)
    raise NeedsHuman(f"The branch {branch} has commits that this Task did not make; rename it, then resume.")


def _checked_out(repo: str) -> set[str]:
    """Return the branches that a person's worktrees are on, or are in the middle of rebasing or bisecting."""
    theirs = LocalClone(repo)
    refs = re.findall(r"(?:^|\0)branch ([^\0]+)", theirs.git_text("worktree", "list", "--porcelain", "-z"))
    for folder in (theirs.git_folder, *theirs.git_folder.glob("worktrees/*")):
        states = (*folder.glob("rebase-*/head-name"), *folder.glob("BISECT_START"))
        refs += [state.read_text(errors="replace").strip() for state in states]
    return {ref.removeprefix("refs/heads/") for ref in refs}
