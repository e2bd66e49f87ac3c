"""Find out what a repository's URL or path stands for. A person's own repository is only read."""

import os
import re
import shutil
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlsplit

from tasks.errors import Invalid
from tasks.text.references import GIT_URL
from workers.executor.inside.git import EMPTY_TREE
from workers.git.commands import Git, GitFailed

_OBJECT_FILE = re.compile(r"[0-9a-f]{2}/[0-9a-f]{38}|pack/pack-[0-9a-f]{40}\.(pack|idx)")


@dataclass(frozen=True)
class Source:
    repo: str
    commit: str


def is_local(repo: str) -> bool:
    return repo.startswith("/")


def locate(repo: str) -> Source:
    """Validate a repository's URL or path. For a path, also find its root and its current commit."""
    if GIT_URL.fullmatch(repo):
        if urlsplit(repo).password:
            raise Invalid("The repository's URL contains a password, which would be stored and shown; leave it out.")
        return Source(repo, "")
    if not is_local(repo) or not repo.isprintable():
        raise Invalid(f"The repository {repo[:200]!r} is neither a git URL nor an absolute path.")
    if not os.path.isdir(repo):  # noqa: PTH112 (Path.is_dir raises on a name that is too long)
        raise Invalid(f"The repository {repo[:200]} does not exist.")
    theirs = Git(Path(repo))
    try:
        bare = theirs.git_text("rev-parse", "--is-bare-repository") == "true"
        root = theirs.git_text("rev-parse", "--absolute-git-dir" if bare else "--show-toplevel")
    except GitFailed as error:
        raise Invalid(f"{repo} cannot be read as a git repository ({error.__cause__}).") from None
    commit = theirs.git_text("rev-parse", "-q", "--verify", "HEAD^{commit}", ok_code=1)
    if not commit:
        raise Invalid(f"The repository {root} has no commits yet; make one, as a Task starts from a commit.")
    if len(commit) != len(EMPTY_TREE):
        raise Invalid(f"The repository {root} uses SHA-256 object names, which are not supported.")
    return Source(root, commit)


class LocalClone(Git):
    """A checkout, a linked worktree or a bare repository on this host."""

    def __init__(self, path: str) -> None:
        super().__init__(Path(path))
        self.git_folder = Path(self.git_text("rev-parse", "--path-format=absolute", "--git-common-dir"))

    def shallow(self) -> str:
        """Return the commits at which its history is cut off."""
        file = self.git_folder / "shallow"
        return file.read_text() if file.exists() else ""

    def promisors(self) -> list[str]:
        """Return the URLs at which a partial clone finds the objects that it left out."""
        rows = self.git_text("config", "-z", "--get-regexp", r"^remote\..*\.promisor$", "true", ok_code=1)
        names = [row.partition("\n")[0].removeprefix("remote.").removesuffix(".promisor") for row in rows.split("\0")]
        names.append(self.git_text("config", "extensions.partialClone", ok_code=1))
        return [self.url_of(name) for name in dict.fromkeys(names) if name]

    def url_of(self, remote: str) -> str:
        url = self.git_text("config", f"remote.{remote}.url", ok_code=1)
        return os.path.normpath(self.folder / url) if url and ":" not in url else url

    def is_whole(self) -> bool:
        """Say whether its own folder has every object of its history."""
        return not (self.shallow() or self.promisors() or (self.git_folder / "objects/info/alternates").exists())

    def copy_objects(self, target: Path) -> None:
        """Copy its object files. With hard links, damage to the copy would reach the person's repository."""
        objects = self.git_folder / "objects"
        # Git sees a pack once it has an index, so those come last.
        for file in sorted(objects.glob("*/*"), key=lambda file: file.suffix == ".idx"):
            name = file.relative_to(objects)
            if _OBJECT_FILE.fullmatch(str(name)) and not file.is_symlink():
                (target / name).parent.mkdir(exist_ok=True)
                shutil.copyfile(file, target / "tmp_copy").replace(target / name)
