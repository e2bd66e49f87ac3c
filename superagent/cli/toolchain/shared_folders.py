"""Decides which of the caller's folders a sandbox may read."""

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


class SharedFolders:
    """Collects the folders to lend to a sandbox, and skips any that would expose private files."""

    def __init__(self, checkout: Checkout | None, *, within_checkout: bool) -> None:
        self._checkout = checkout
        self._within_checkout = within_checkout
        self._folders: set[Path] = set()
        self._stack = Home().path
        homes = {Path.home(), *(Path(user.pw_dir) for user in pwd.getpwall() if user.pw_uid in (0, os.getuid()))}
        private = [home / name for home in homes for name in (".local/share", ".config", ".cache", ".cargo", ".ssh")]
        # Never lend these, or a folder that contains one.
        self._private = {Path("/tmp"), self._stack, *_HOMES, *private, *(path.resolve() for path in private)}
        if checkout:
            self._private.add(checkout.path)

    def folders(self) -> list[str]:
        return sorted(str(folder) for folder in self._folders if self._folders.isdisjoint(folder.parents))

    def add(self, folder: Path, *, activated: bool = False) -> None:
        """Lend a folder at the path by which it is known, and at its real one."""
        if not os.path.isdir(folder) or self._is_private(folder):  # noqa: PTH112  Path.is_dir can raise PermissionError
            return
        for path in {Path(os.path.normpath(folder)), folder.resolve()}:
            if not is_system(path) and self._is_safe_to_mount(path, activated):
                self._folders.add(path)

    def add_prefix(self, prefix: Path, *, activated: bool = False) -> None:
        """Lend an installation. If its folder also has private files, lend only bin and lib."""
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
            or any(kept.is_relative_to(path) for kept in self._private)
            or any(path.is_relative_to(closed) for closed in (self._stack, *_KERNEL))
            for path in (folder, folder.resolve())
        )

    def _is_safe_to_mount(self, path: Path, activated: bool) -> bool:
        """Refuse tracked folders: a lent one hides the workspace's copy, so checks would test the caller's code."""
        if not (self._checkout and path.is_relative_to(self._checkout.path)):
            return True
        wanted = self._within_checkout or activated
        return wanted and not path.is_relative_to(self._checkout.path / ".git") and not self._checkout.tracks(path)
