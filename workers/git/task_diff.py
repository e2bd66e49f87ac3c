"""Compute what a Task has changed, from its stored files. This needs no lease and no executor."""

from collections.abc import Iterator
from contextlib import nullcontext

from tasks.errors import Conflict, StorageAway
from tasks.models import Artifact, Checkpoint, Task
from tasks.states import Status
from workers.executor.inside.git import EMPTY_TREE
from workers.git import repositories
from workers.git.commands import GitFailed
from workers.git.forges import Forges
from workers.git.mirrors import Mirror


def patch(task: Task, forges: Forges) -> bytes:
    """Return the delivered change, or else the latest checkpoint's, as a diff that `git apply` accepts."""
    delivered = task.artifacts.filter(kind=Artifact.Kind.DIFF).first() if task.status == Status.SUCCEEDED else None
    try:
        if delivered:
            with delivered.file.open("rb") as file:
                return bytes(file.read())
        return _of_checkpoints(task, forges)
    except GitFailed as error:
        raise Conflict(f"The diff of Task {task.id} cannot be made: {error}") from None
    except OSError as error:
        raise StorageAway(f"The files of Task {task.id} cannot be read from storage ({error}).") from None


def _of_checkpoints(task: Task, forges: Forges) -> bytes:
    chain = list(task.checkpoints.filter(base=task.base_commit).order_by("id"))
    if not chain:
        return b""
    with nullcontext(Mirror(task.repo, forges.git_header)) if task.repo else repositories.scratch() as repository:
        if isinstance(repository, Mirror):
            repository.fetch(task.base_commit)
        repository.add_packs(_packs(chain))
        return repository.patch(task.base_commit or EMPTY_TREE, chain[-1].tree)


def _packs(chain: list[Checkpoint]) -> Iterator[bytes]:
    for checkpoint in chain:
        if checkpoint.size:
            with checkpoint.pack.open("rb") as file:
                yield bytes(file.read())
