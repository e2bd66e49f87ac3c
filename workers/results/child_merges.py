"""Pass files from a parent to its child Tasks, and merge theirs back.

Files travel as commits with real ancestry, so that git can tell what each child changed.
"""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

from django.core.files.storage import default_storage
from django.db import transaction

from tasks.actions.execution import artifacts
from tasks.models import Node, Task
from tasks.steps import NoteStep
from workers.context import prompts
from workers.git.mirrors import Mirror
from workers.git.repositories import Repository
from workers.results import handover
from workers.results.conflicts import merge_marking
from workers.worker import Worker

# A `commit`, its `tree`, the `base` that it builds on, and the stored `pack` of the objects in between.
SharedCommit = dict[str, str]


@dataclass(frozen=True)
class Inherited:
    tree: str = ""
    conflicts: Sequence[str] = ()


def inherit(worker: Worker) -> Inherited:
    """Give a child the files of its parent and of the Tasks that it comes after, as its first checkpoint."""
    task = worker.task
    found = dict(Task.objects.filter(id__in=[task.parent_id, *task.builds_on]).values_list("id", "shared_commit"))
    inputs = [shared for id in (task.parent_id, *task.builds_on) if (shared := found[id or ""])]
    if task.delivers or not inputs:
        return Inherited()
    with _repository(worker, inputs, []) as repository:
        return start_from(worker, repository, _merged(repository, [shared["commit"] for shared in inputs]))


def start_from(worker: Worker, repository: Repository, commit: str) -> Inherited:
    """Make a commit's files the Task's first checkpoint. They are not its own change, and its children get them too."""
    shared = _store(worker, repository, commit)
    pack, conflicts = _pack_of(repository, shared["tree"], worker.task), repository.in_conflict(shared["tree"])
    artifacts.add_checkpoint(worker.lease, 1, shared["tree"], pack)
    worker.active.update(shared_commit=shared)
    return Inherited(shared["tree"], conflicts)


def share_files(worker: Worker, tree: str) -> None:
    """Make this tree the starting point for the Task's children, and for the Tasks that come after it."""
    task = worker.task
    if tree != (task.shared_commit["tree"] if task.shared_commit else worker.state.files.base_tree):
        with _repository(worker, [task.shared_commit], worker.workspace.checkpoints.packs()) as repository:
            shared = _store(worker, repository, _own_commit(repository, task, tree))
        worker.active.update(shared_commit=shared)


def merge_children(worker: Worker) -> None:
    """Merge the children's files. The result and its Step are stored together, so a merge is never made twice."""
    task, workspace = worker.task, worker.workspace
    nodes = list(task.nodes.filter(state=Node.State.SUCCEEDED, merged=False).select_related("task").order_by("id"))
    own = task.shared_commit and task.shared_commit["commit"]
    children = [node.task for node in nodes if node.task and node.task.is_part]
    makers = [child for child in children if child.shared_commit and child.shared_commit["commit"] != own]
    built_on = {id for maker in makers for id in maker.builds_on}
    inputs = [maker.shared_commit for maker in makers if maker.id not in built_on and maker.shared_commit]
    if not inputs:
        return _record_merge(worker, nodes, NoteStep("merged"), task.shared_commit)
    ours = workspace.stop_and_save()
    with _repository(worker, [*inputs, task.shared_commit], workspace.checkpoints.packs()) as git:
        commit = _merged(git, [_own_commit(git, task, ours), *(each["commit"] for each in inputs)])
        shared = _store(worker, git, commit)
        pack, conflicts = _pack_of(git, shared["tree"], task), git.in_conflict(shared["tree"])
        paths = git.changed_paths(ours, shared["tree"])
    # The checks that passed for each child must also pass for the merge.
    checks = dict.fromkeys(check["command"] for maker in makers for check in (maker.evidence or {}).get("checks", ()))
    text = prompts.say("files_merged", paths=paths, conflicts=conflicts)
    note = NoteStep("merged", text, conflicts=conflicts, tree=shared["tree"], checks=list(checks))
    with workspace.replacing_files():
        workspace.checkpoints.add(shared["tree"], pack)
        return _record_merge(worker, nodes, note, shared)


@transaction.atomic
def _record_merge(worker: Worker, nodes: list[Node], note: NoteStep, shared: SharedCommit | None) -> None:
    worker.active.update(shared_commit=shared)
    worker.task.nodes.filter(id__in=[node.id for node in nodes]).update(merged=True)
    worker.store([note])


@contextmanager
def _repository(worker: Worker, inputs: Sequence[SharedCommit | None], packs: Iterable[bytes]) -> Iterator[Repository]:
    with handover.repository_of(worker, packs) as repository:
        for shared in {shared["commit"]: shared for shared in inputs if shared}.values():
            if isinstance(repository, Mirror):
                repository.fetch(shared["base"])
            with default_storage.open(shared["pack"]) as file:
                repository.add_packs([file.read()])
        yield repository


def _own_commit(repository: Repository, task: Task, tree: str) -> str:
    return repository.join(tree, [task.shared_commit["commit"] if task.shared_commit else task.base_commit])


def _merged(repository: Repository, commits: Sequence[str]) -> str:
    """Merge commits. A conflict leaves its markers in the file, so that no edit is lost."""
    ours, *others = dict.fromkeys(commits)
    for theirs in others:
        tree, _ = merge_marking(repository, ours, theirs)
        ours = repository.join(tree, [ours, theirs])
    return ours


def _store(worker: Worker, repository: Repository, commit: str) -> SharedCommit:
    base = worker.task.base_commit
    pack = artifacts.store(worker.lease, repository.pack(commit, without=base))
    return {"commit": commit, "tree": repository.tree_of(commit), "base": base, "pack": pack}


def _pack_of(repository: Repository, tree: str, task: Task) -> bytes:
    return repository.pack(tree, without=task.base_commit and repository.tree_of(task.base_commit))
