"""What a Worker knows of the forge that holds its repository. Channels are a higher room, reached by name."""

from dataclasses import dataclass
from importlib import import_module

from django.conf import settings

from tasks.models import Task


@dataclass(frozen=True)
class Remote:
    channel: str
    repo: str
    # A change under one of these can make the forge run code, so it needs approval.
    protected: tuple[str, ...]


def remote_of(task: Task) -> Remote | None:
    return import_module(settings.FORGE_LOOKUP).remote_of(task) if task.repo else None


def is_public(remote: Remote) -> bool:
    """Whether outsiders can read the repository. In doubt, they can."""
    return bool(import_module(settings.FORGE_LOOKUP).is_public(remote))


def git_header(url: str) -> str:
    """The HTTP header that lets git into a repository, if a channel has one. It is fetched at each use."""
    return import_module(settings.FORGE_LOOKUP).git_header(url) if url.startswith("http") else ""
