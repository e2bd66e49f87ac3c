"""The names that the rest of the Worker uses."""

from workers.git.commands import GitFailed
from workers.git.mirrors import Mirror
from workers.git.objects import Repository, TreeEntry, scratch
from workers.git.sources import Source, is_local, locate
from workers.git.starts import Start

__all__ = ["GitFailed", "Mirror", "Repository", "Source", "Start", "TreeEntry", "is_local", "locate", "scratch"]
