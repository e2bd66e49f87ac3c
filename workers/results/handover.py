"""Give a Task's files to a person: as a branch and a diff, or with no repository, as the files themselves."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager, nullcontext

from tasks.actions.execution import artifacts, commands
from tasks.actions.execution.artifacts import Content
from tasks.actions.routing.threads import title_of
from tasks.actions.tasks import acceptance
from tasks.models import Artifact
from tasks.text.redaction import redact
from tasks.text.templates import render
from workers.errors import NeedsHuman
from workers.executor.protocol import Refusal
from workers.git import repositories
from workers.git.changes import Change
from workers.git.repositories import Mirror, Repository
from workers.worker import Worker

MOST_FILES = 100


def hand_over(worker: Worker, tree: str, summary: str) -> None:
    """Store the artifacts of finished work, and push a branch if the repository is local."""
    task, diff = worker.task, store_artifacts(worker, tree)
    # A branch from an earlier try must get the tree that is checked now, even if that equals the base again.
    if worker.state.files.last_write and repositories.is_local(task.repo) and (diff or task.head_commit):
        _push(worker, worker.mirror, tree, summary)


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
    try:
        where = _save_unfinished(worker)
    except (NeedsHuman, Refusal) as error:
        where = f"Its files could not be put on a branch: {error}"
    acceptance.handed_over(worker.lease, f"{worker.task.taken_over_by} took it over. {where}")


def _save_unfinished(worker: Worker) -> str:
    task, checkpoints = worker.task, worker.workspace.checkpoints
    commands.abandon(worker.lease)
    worker.workspace.save_if_possible()
    if (tree := checkpoints.tree) == worker.state.files.base_tree:
        return f"It has changed nothing{f' since commit {task.base_commit[:12]}' if task.base_commit else ''}."
    store_artifacts(worker, tree)
    if not task.repo:
        return "Its files are its artifacts."
    mirror, protected = worker.mirror, worker.remote.protected if worker.remote else ()
    base = mirror.fetch("") if worker.state.files.base_step > 1 else task.base_commit
    if any(path.startswith(protected) for path in Change(mirror, base, tree).names):
        return "It changes what the forge runs, so it was not pushed; its diff is among its artifacts."
    message = render("messages/commit.j2", subject="Unfinished work", summary="", task=task.id)
    commit = mirror.commit(tree, task.base_commit, message, task.created_at)
    # Each commit gets a new branch, so a repeat is harmless and nobody's work is overwritten.
    branch = f"superagent-unfinished/{task.id}-{commit[:7]}"
    worker.active.check()
    if not mirror.tip(branch):
        mirror.push(commit, branch, expected="")
    return f"Its unchecked work is on the branch {branch}."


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


def _push(worker: Worker, mirror: Mirror, tree: str, summary: str) -> None:
    """Push the tree to the Task's branch. This is safe to repeat, and never overwrites someone else's commit."""
    task = worker.task
    # Git cannot have both a branch `superagent` and one below it.
    branch = task.branch or f"superagent{'-' if mirror.tip('superagent') else '/'}{task.id}"
    goal, summary = redact([task.goal, summary], task.project_id)
    message = render("messages/commit.j2", subject=title_of(goal, 72), summary=summary, task=task.id)
    commit = mirror.commit(tree, task.base_commit, message, task.created_at)
    tip = mirror.tip(branch)
    if tip not in ("", task.base_commit) and not mirror.is_made_by(mirror.fetch(tip), task.id):
        raise NeedsHuman(f"The branch {branch} has commits that this Task did not make; rename it, then resume.")
    worker.active.check()
    mirror.push(commit, branch, expected=tip)
    worker.active.update(branch=branch, head_commit=commit)
