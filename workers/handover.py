"""A Task's tree becomes what a person gets: a branch and a diff, or with no repository, the files themselves."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager, nullcontext

from tasks.actions import artifacts, leases
from tasks.actions.artifacts import Content
from tasks.actions.threads import title_of
from tasks.models import Artifact, Task
from tasks.redaction import redact
from tasks.texts import render
from workers import repositories
from workers.errors import NeedsHuman
from workers.repositories import Mirror, Repository
from workers.worker import Worker

MOST_FILES = 100


def hand_over(worker: Worker, tree: str, summary: str | None) -> None:
    """`summary` is None for work that failed its checks, which gets no branch."""
    task = worker.task
    if not worker.history.last_write:
        return
    packs = worker.workspace.checkpoints.packs()
    worker.hold.before_waiting()
    with holding(task, packs) as repository:
        if not task.repo:
            artifacts.replace(worker.lease, _files(repository, tree))
            return
        diff = repository.diff(task.base_commit, tree)
    artifacts.replace(worker.lease, [Content(Artifact.Kind.DIFF, "changes.diff", diff)] if diff else [])
    # A branch from an earlier try must carry the tree that is checked now, even if that is the base's again.
    if summary is not None and repositories.is_local(task.repo) and (diff or task.head_commit):
        _push(worker, Mirror(task.repo), tree, summary)


def changes(worker: Worker) -> str:
    """The diff of the latest checkpoint against the base, for a person to read."""
    task, checkpoints = worker.task, worker.workspace.checkpoints
    if checkpoints.tree == worker.history.base_tree:
        return ""
    packs = checkpoints.packs()
    worker.hold.before_waiting()
    with holding(task, packs) as repository:
        return repository.diff(worker.history.base_tree, checkpoints.tree, binary=False).decode(errors="replace")


@contextmanager
def holding(task: Task, packs: Iterable[bytes]) -> Iterator[Repository]:
    """A repository with the Task's base and all its checkpoints."""
    with nullcontext(Mirror(task.repo)) if task.repo else repositories.scratch() as repository:
        if isinstance(repository, Mirror):
            repository.fetch(task.base_commit)
        repository.add_packs(packs)
        yield repository


def _files(repository: Repository, tree: str) -> list[Content]:
    files = repository.files(tree)
    # A symlink could lead out of the folder that files are saved in, so only the archive holds one.
    plain = [file for file in files if not file.link] if len(files) <= MOST_FILES else []
    contents = [Content(Artifact.Kind.FILE, file.path, repository.read(file.blob), file.executable) for file in plain]
    if len(plain) < len(files):
        contents.append(Content(Artifact.Kind.ARCHIVE, "files.zip", repository.archive(tree)))
    return contents


def _push(worker: Worker, mirror: Mirror, tree: str, summary: str) -> None:
    """Safe to repeat, and never overwrites a commit that is not this Task's own."""
    task = worker.task
    # Git cannot have both a branch `superagent` and one below it.
    branch = task.branch or f"superagent{'-' if mirror.tip('superagent') else '/'}{task.id}"
    message = render("messages/commit.j2", subject=title_of(task.goal, 72), summary=redact(summary), task=task.id)
    commit = mirror.commit(tree, task.base_commit, message, task.created_at)
    tip = mirror.tip(branch)
    if tip not in ("", task.base_commit) and not mirror.is_made_by(mirror.fetch(tip), task.id):
        raise NeedsHuman(f"The branch {branch} has commits that this Task did not make; rename it, then resume.")
    worker.hold.before_waiting()
    mirror.push(commit, branch, expected=tip)
    leases.update(worker.lease, branch=branch, head_commit=commit)
    task.branch, task.head_commit = branch, commit
