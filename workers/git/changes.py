"""Compare two git trees, including the other names that symlinks give to a changed file."""

import posixpath
from functools import cached_property
from pathlib import PurePosixPath

from workers.git.repositories import Repository, TreeEntry

_MOST_HOPS = 40


class Change:
    def __init__(self, repository: Repository, old: str, new: str) -> None:
        self.repository, self.old_tree, self.new_tree = repository, old, new
        self.old, self.new = repository.entries(old), repository.entries(new)
        self.paths = sorted(
            path for path in self.old.keys() | self.new.keys() if self.old.get(path) != self.new.get(path)
        )

    def text(self, entry: TreeEntry | None) -> str:
        return self.repository.read(entry.object).decode(errors="surrogateescape") if entry and entry.is_file else ""

    def old_texts_with(self, word: str) -> dict[str, str]:
        """Return the old tree's text files that contain a word."""
        found = self.repository.git_text("grep", "-lzIF", "-e", word, self.old_tree, ok_code=1).split("\0")[:-1]
        blobs = {path: self.old[path].object for path in (each.partition(":")[2] for each in found)}
        texts = self.repository.read_all(set(blobs.values()))
        return {path: texts[blob].decode(errors="surrogateescape") for path, blob in blobs.items()}

    @cached_property
    def names(self) -> dict[str, str]:
        """Map each name under which something has changed to the changed path behind it."""
        names = {path: path for path in self.paths}
        for files, links in zip((self.old, self.new), self._links, strict=True):
            links_to: dict[str, list[str]] = {}
            for link in links:
                # A link to a folder above it would give every file there endless names.
                if (target := _resolve(link, links)) and not link.startswith(f"{target}/"):
                    links_to.setdefault(target, []).append(link)
            for path in files if names.keys() & links.keys() else ():
                for link, name in _aliases(path, links_to):
                    if self.old.get(link) != self.new.get(link):
                        names.setdefault(name, link)
            for _ in range(2):  # The second round is for a link in a folder that is itself reached by a link.
                names = {name: cause for path, cause in names.items() for _, name in _aliases(path, links_to)} | names
        return names

    def real(self, path: str) -> str:
        """Resolve a path's symlinks in the old tree. Return "" if it leads outside the tree."""
        return _resolve(path, self._links[0])

    @cached_property
    def _links(self) -> list[dict[str, str]]:
        sides = [{path: each.object for path, each in files.items() if each.is_link} for files in (self.old, self.new)]
        targets = self.repository.read_all({blob for side in sides for blob in side.values()})
        return [{path: targets[blob].decode(errors="surrogateescape") for path, blob in each.items()} for each in sides]


def _aliases(path: str, links_to: dict[str, list[str]]) -> list[tuple[str, str]]:
    """Return each link to the path or to a folder above it, with the name that it gives the path."""
    above = (path, *map(str, PurePosixPath(path).parents)) if links_to else ()
    return [(link, link + path.removeprefix(target)) for target in above for link in links_to.get(target, ())]


def _resolve(path: str, links: dict[str, str]) -> str:
    done, rest, hops = "", path.split("/"), 0
    while rest and hops <= _MOST_HOPS:
        step = posixpath.normpath(posixpath.join(done, rest.pop(0) or "."))
        if step == ".." or links.get(step, "").startswith("/"):
            return ""
        if step in links:
            rest, hops = [*links[step].split("/"), *rest], hops + 1
        else:
            done = "" if step == "." else step
    return "" if rest else done
