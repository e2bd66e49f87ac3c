"""Choose the commit and the files that a Task with no parent starts from.

Nothing here is final until the first Step is stored, so after a crash it all runs again.
"""

import tempfile
from contextlib import nullcontext, suppress

from tasks import audiences, dependencies
from tasks.actions.execution import artifacts
from tasks.actions.governance import health
from tasks.actions.tasks import pull_requests
from tasks.errors import Invalid
from tasks.models import Artifact, Checkpoint, Task
from tasks.states import Status
from workers.git.commands import DiskFull, GitFailed
from workers.git.mirrors import UnknownBase
from workers.git.repositories import Repository
from workers.results import child_merges, handover
from workers.results.child_merges import Inherited
from workers.results.conflicts import merge_marking
from workers.worker import Worker


def prepare(worker: Worker) -> Inherited:
    """Set the Task's base commit, and store what it adds to that as its first checkpoints."""
    task = worker.task
    if task.follows_id and (old := followed(task)) and old.last_step:
        return _continue(worker, old)
    if task.repo and not task.base_commit:
        tip = task.branch and worker.mirror.tip(task.branch)
        worker.active.update(base_commit=tip or _resolve_base(worker))
    if task.repo and (patch := task.artifacts.filter(kind=Artifact.Kind.PATCH).first()):
        return _with_patch(worker, patch)
    return Inherited()


def _resolve_base(worker: Worker) -> str:
    task, configured = worker.task, worker.task.repository
    is_configured = (task.repo, task.base) == (configured.repo, configured.base)
    with health.using(dependencies.repository(configured), GitFailed) if is_configured else nullcontext():
        return worker.mirror.resolve(task.base)


def followed(task: Task) -> Task | None:
    """Return the Task whose files a follow-up continues, unless they are merged or its asker may not see them."""
    old = task.follows
    # Files that are on no branch were given only to the old Task's audience.
    while old and not old.merged and (not task.origin or audiences.may_read(task.origin.audience, old.audience)):
        if old.last_step or not old.follows_id:
            return old
        old = old.follows
    return None


def _with_patch(worker: Worker, patch: Artifact) -> Inherited:
    base = worker.task.base_commit
    with patch.file.open("rb") as file, handover.repository_of(worker, []) as repository:
        tree = _applied(repository, base, file.read())
        if tree == repository.tree_of(base):
            return Inherited()
        return child_merges.start_from(worker, repository, repository.join(tree, [base]))


def _applied(repository: Repository, base: str, patch: bytes) -> str:
    with tempfile.TemporaryDirectory() as folder:
        index = f"{folder}/index"
        repository.git("read-tree", base, GIT_INDEX_FILE=index)
        try:
            repository.git("apply", "--cached", "--whitespace=nowarn", stdin=patch, GIT_INDEX_FILE=index)
            return repository.git_text("write-tree", GIT_INDEX_FILE=index)
        except DiskFull:
            raise
        except GitFailed as error:
            raise Invalid(f"Its patch does not apply to commit {base[:12]} ({error.__cause__}).") from None


def _continue(worker: Worker, old: Task) -> Inherited:
    """Start on the old Task's branch, with what people have added to it and what the old Task never pushed."""
    task, mirror = worker.task, worker.mirror
    chain = list(old.checkpoints.filter(base=old.base_commit).order_by("id"))
    pull = pull_requests.of(old.id)
    pushed = pull.head if pull else old.head_commit or old.base_commit
    tip = task.branch and mirror.tip(task.branch)
    if task.branch and not tip:
        with suppress(UnknownBase):  # The deleted branch's commits may be gone too. The checkpoints have its files.
            pushed = mirror.fetch(pushed)
            tip = start if _is_merged(worker, old, pushed, start := mirror.resolve(task.base)) else pushed
    if not tip:
        base = old.base_commit if chain or not task.repo else mirror.resolve(task.base)
        _start(worker, base, chain)
    elif old.status == Status.SUCCEEDED or not chain:
        _start(worker, tip, [])
    elif tip == old.base_commit:
        _start(worker, tip, chain)
    else:
        return _onto(worker, old, chain, pushed, tip)
    return Inherited()


def _start(worker: Worker, base: str, chain: list[Checkpoint]) -> None:
    artifacts.start_with(worker.lease, base, chain)
    worker.task.base_commit = base


def _is_merged(worker: Worker, old: Task, pushed: str, start: str) -> bool:
    """Say whether `start` has the old Task's branch, also if it was squashed or rebased."""
    mirror = worker.mirror
    if mirror.merge(start, pushed) == (mirror.tree_of(start), []):
        return True
    return bool(mirror.git_text("rev-list", "-1", "-F", f"--grep=Superagent-Task: {old.id}", start, f"^{pushed}"))


def _onto(worker: Worker, old: Task, chain: list[Checkpoint], pushed: str, tip: str) -> Inherited:
    """Carry what the old Task changed after its last push over to `tip`."""
    mirror = worker.mirror
    for commit in (old.base_commit, pushed, tip):
        mirror.fetch(commit)
    for checkpoint in chain:
        if checkpoint.size:
            with checkpoint.pack.open("rb") as file:
                mirror.add_packs([file.read()])
    theirs = mirror.tree_of(tip)
    tree, conflicts = merge_marking(mirror, mirror.join(chain[-1].tree, [pushed]), mirror.join(theirs, [pushed]))
    _start(worker, tip, [])
    if tree != theirs:
        artifacts.add_checkpoint(worker.lease, 1, tree, mirror.pack(tree, without=theirs))
    return Inherited(conflicts=conflicts)
