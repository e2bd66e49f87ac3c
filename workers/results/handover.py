"""A Task's tree becomes what a person gets: a branch and a diff, or with no repository, the files themselves."""

from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext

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


def hand_over(worker: Worker, tree: str, summary: str | None) -> None:
    """`summary` is None for work that failed its checks, which gets no branch."""
    task = worker.task
    if not worker.state.files.last_write:
        return
    with repository_of(worker) as repository:
        if not task.repo:
            artifacts.replace(worker.lease, _files(repository, tree))
            return
        diff = repository.diff(task.base_commit, tree)
    artifacts.replace(worker.lease, [Content(Artifact.Kind.DIFF, "changes.diff", diff)] if diff else [])
    # A branch from an earlier try must carry the tree that is checked now, even if that is the base's again.
    if summary is not None and repositories.is_local(task.repo) and (diff or task.head_commit):
        _push(worker, worker.mirror, tree, summary)


def give_to_person(worker: Worker) -> None:
    """Stop, and give whoever takes the Task over its files as they are, unchecked."""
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
    hand_over(worker, tree, None)
    if not task.repo:
        return "Its files are its artifacts."
    mirror, protected = worker.mirror, worker.remote.protected if worker.remote else ()
    base = mirror.fetch("") if worker.state.files.base_step > 1 else task.base_commit
    if any(path.startswith(protected) for path in Change(mirror, base, tree).names):
        return "It changes what the forge runs, so it was not pushed; its diff is among its artifacts."
    message = render("messages/commit.j2", subject="Unfinished work", summary="", task=task.id)
    commit = mirror.commit(tree, task.base_commit, message, task.created_at)
    # A branch for each commit, which is only ever created, so a repeat is harmless and no person's work is replaced.
    branch = f"superagent-unfinished/{task.id}-{commit[:7]}"
    worker.active.check()
    if not mirror.tip(branch):
        mirror.push(commit, branch, expected="")
    return f"Its unchecked work is on the branch {branch}."


def current_diff(worker: Worker) -> str:
    """The diff of the latest checkpoint against the base, for a person to read."""
    checkpoints = worker.workspace.checkpoints
    if checkpoints.tree == worker.state.files.base_tree:
        return ""
    with repository_of(worker) as repository:
        return repository.diff(worker.state.files.base_tree, checkpoints.tree, binary=False).decode(errors="replace")


def repository_of(worker: Worker) -> AbstractContextManager[Repository]:
    return open_repository(worker, worker.workspace.checkpoints.packs())


@contextmanager
def open_repository(worker: Worker, packs: Iterable[bytes]) -> Iterator[Repository]:
    """A repository with the Task's base and all its checkpoints."""
    with nullcontext(worker.mirror) if worker.task.repo else repositories.scratch() as repository:
        if isinstance(repository, Mirror):
            repository.fetch(worker.task.base_commit)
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
    goal, summary = redact([task.goal, summary], task.project_id)
    message = render("messages/commit.j2", subject=title_of(goal, 72), summary=summary, task=task.id)
    commit = mirror.commit(tree, task.base_commit, message, task.created_at)
    tip = mirror.tip(branch)
    if tip not in ("", task.base_commit) and not mirror.is_made_by(mirror.fetch(tip), task.id):
        raise NeedsHuman(f"The branch {branch} has commits that this Task did not make; rename it, then resume.")
    worker.active.check()
    mirror.push(commit, branch, expected=tip)
    worker.active.update(branch=branch, head_commit=commit)
