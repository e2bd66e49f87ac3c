"""How far a workspace's `setup` may reach."""

from tasks.models import Task
from tasks.models.roles import PACKAGES, Network
from workers.git.repositories import GitFailed, Mirror
from workers.run_state import RunState


def for_setup(task: Task, state: RunState, tree: str, mirror: Mirror) -> Network:
    """The public internet for the trusted base, and the package registries for files that anyone has changed."""
    if not task.setup_command:
        return False
    return (tree == state.files.base_tree and _has_trusted_base(task, state, mirror)) or PACKAGES


def _has_trusted_base(task: Task, state: RunState, mirror: Mirror) -> bool:
    """The commit that a person started it on, or any that the repository's default branch holds.

    Another base may be a pull request's head or an earlier Task's branch, handed down from Task to Task.
    """
    inherited = task.parent_id or task.follows_id or task.retry_of_id
    if not task.repo or not (inherited or state.files.base_step > 1):
        return True
    try:
        return mirror.descends(mirror.fetch(""), mirror.fetch(task.base_commit))
    except GitFailed:
        return False
