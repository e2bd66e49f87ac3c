"""Which of the caller's folders a sandbox may read, and which it never may."""

import os
import pwd
from pathlib import Path

from superagent.cli.toolchain.checkout import Checkout
from superagent.stack.home import Home

# Every sandbox has these.
_SYSTEM = [Path(name) for name in ("/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/opt", "/etc")]
_KERNEL = [Path("/proc"), Path("/sys"), Path("/dev")]
_HOMES = [Path("/home"), Path("/Users")]


def is_system(path: Path) -> bool:
    return any(path.is_relative_to(folder) for folder in _SYSTEM)


class Loan:
    """Gathers folders, and leaves out each that would show more than programs."""

    def __init__(self, checkout: Checkout | None, *, within_checkout: bool) -> None:
        self._checkout = checkout
        self._within_checkout = within_checkout
        self._folders: set[Path] = set()
        self._stack = Home().path
        homes = {Path.home(), *(Path(user.pw_dir) for user in pwd.getpwall() if user.pw_uid in (0, os.getuid()))}
        private = [home / name for home in homes for name in (".local/share", ".config", ".cache", ".cargo", ".ssh")]
        # Neither these, nor anything that holds one.
        self._kept = {Path("/tmp"), self._stack, *_HOMES, *private, *(path.resolve() for path in private)}
        if checkout:
            self._kept.add(checkout.path)

    def folders(self) -> list[str]:
        return sorted(str(folder) for folder in self._folders if self._folders.isdisjoint(folder.parents))

    def add(self, folder: Path, *, activated: bool = False) -> None:
        """Lend a folder at the path by which it is known, and at its real one."""
        if not os.path.isdir(folder) or self._is_private(folder):  # noqa: PTH112  Path's raises where it may not look
            return
        for path in {Path(os.path.normpath(folder)), folder.resolve()}:
            if not is_system(path) and self._spares_the_workspace(path, activated):
                self._folders.add(path)

    def add_submodule(self, folder: Path) -> None:
        if self._within_checkout:
            self._folders.add(folder)

    def add_prefix(self, prefix: Path, *, activated: bool = False) -> None:
        """Lend an installation. Of one that shares its folder with private things, lend the programs and libraries."""
        for folder in [prefix / "bin", prefix / "lib"] if self._is_private(prefix) else [prefix]:
            self.add(folder, activated=activated)

    def add_program(self, program: Path) -> None:
        """Lend each installation that a program's chain of links passes through."""
        for _ in range(40):
            if program.parent.name == "bin":
                self.add_prefix(program.parent.parent)
            else:
                self.add(program.parent)
            if not program.is_symlink():
                return
            program = Path(os.path.normpath(program.parent.resolve() / program.readlink()))

    def _is_private(self, folder: Path) -> bool:
        return any(
            path.parent in _HOMES
            or any(kept.is_relative_to(path) for kept in self._kept)
            or any(path.is_relative_to(closed) for closed in (self._stack, *_KERNEL))
            for path in (folder, folder.resolve())
        )

    def _spares_the_workspace(self, path: Path, activated: bool) -> bool:
        """A lent folder hides the workspace's own, so a tracked one would have the checks test the caller's code."""
        if not (self._checkout and path.is_relative_to(self._checkout.path)):
            return True
        wanted = self._within_checkout or activated
        return wanted and not path.is_relative_to(self._checkout.path / ".git") and not self._checkout.tracks(path)
