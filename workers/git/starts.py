"""Read what a Task's first message says about the commit that it starts from."""

from dataclasses import dataclass, field

import yaml

from workers.executor.inside.git import EMPTY_TREE
from workers.git.repositories import Repository

SKILLS = 30


@dataclass(frozen=True)
class Start:
    """The commit that a Task starts from, and what its first message says about it."""

    commit: str = ""
    tree: str = EMPTY_TREE
    files: list[str] = field(default_factory=list)
    # The description of each SKILL.md, by its path.
    skills: dict[str, str] = field(default_factory=dict)


def read(repository: Repository, commit: str) -> Start:
    tree = repository.tree_of(commit)
    files = repository.files(tree)
    skills = [(path, entry) for path, entry in files if path.endswith("/SKILL.md") and entry.is_file]
    described = {path: _description(repository.read(entry.object)) for path, entry in skills[:SKILLS]}
    return Start(commit, tree, [path for path, _ in files], described)


def _description(skill: bytes) -> str:
    front = skill[:8000].decode("utf-8-sig", "replace").removeprefix("---").partition("\n---")[0]
    try:
        description = yaml.safe_load(front)["description"]
    except (yaml.YAMLError, TypeError, KeyError, ValueError, RecursionError):
        return ""
    return " ".join(description.split()) if isinstance(description, str) else ""
