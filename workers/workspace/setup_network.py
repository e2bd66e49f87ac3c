"""How far a workspace's `setup` may reach."""

from tasks.models import Task
from tasks.models.roles import PACKAGES, Network
from workers.context.history import History
from workers.git.repositories import GitFailed, Mirror


def for_setup(task: Task, history: History, tree: str, mirror: Mirror) -> Network:
    """The public internet for the trusted base, and the package registries for files that anyone has changed."""
    if not (task.setup or task.project.setup):
        return False
    return (tree == history.base_tree and _has_trusted_base(task, history, mirror)) or PACKAGES


def _has_trusted_base(task: Task, history: History, mirror: Mirror) -> bool:
    """The commit that a person started it on, or any that the repository's default branch holds.

    Another base may be a pull request's head or an earlier Task's branch, handed down from Task to Task.
    """
    inherited = task.parent_id or task.follows_id or task.retry_of_id
    if not task.repo or not (inherited or history.base_step > 1):
        return True
    try:
        return mirror.descends(mirror.fetch(""), mirror.fetch(task.base_commit))
    except GitFailed:
        return False
