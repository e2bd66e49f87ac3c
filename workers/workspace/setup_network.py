"""Decide what network access a workspace's `setup` command gets."""

from tasks.models import Task
from tasks.models.roles import PACKAGES, Network
from workers.git.repositories import GitFailed, Mirror
from workers.run_state import RunState


def for_setup(task: Task, state: RunState, tree: str, mirror: Mirror) -> Network:
    """Allow the internet for an unchanged, trusted base, and only the package registries for other files."""
    if not task.setup_command:
        return False
    return (tree == state.files.base_tree and _has_trusted_base(task, state, mirror)) or PACKAGES


def _has_trusted_base(task: Task, state: RunState, mirror: Mirror) -> bool:
    """Trust the commit that a person started the Task on, and any commit on the repository's default branch.

    Another base may be a pull request's head, or an earlier Task's branch that this Task inherited.
    """
    inherited = task.parent_id or task.follows_id or task.retry_of_id
    if not task.repo or not (inherited or state.files.base_step > 1):
        return True
    try:
        return mirror.descends(mirror.fetch(""), mirror.fetch(task.base_commit))
    except GitFailed:
        return False
