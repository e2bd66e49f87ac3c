"""A folder of a Task's files, and the sandboxes that use it. The executor process itself never reads those files."""

import os
import secrets
import shutil
import stat
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from . import variables
from .egress.destinations import Destination
from .egress.policy import BlockedHosts, Policy
from .egress.proxy import Proxy
from .landlock import Landlock
from .protocol import NO_WORKSPACE, WORK, Network, Refusal, Spec
from .sandbox import PACKAGE, Bubblewrap
from .session import Session

SETUP_SECONDS = 1800

# What confines commands: bubblewrap, Landlock in a pod, or nothing.
Confinement = Bubblewrap | Landlock | None


class Workspace:
    def __init__(self, task_folder: Path, name: str, confinement: Confinement, policy: Policy) -> None:
        self._task_folder = task_folder
        self._folder = task_folder / name
        self._files, self._home, self._ready = (self._folder / part for part in ("files", "home", "ready"))
        self._store, self._incoming = task_folder / "store", task_folder / "incoming"
        self._confinement, self._policy, self._blocked = confinement, policy, BlockedHosts()
        self._sessions_lock = threading.RLock()
        self._sessions: list[Session] = []
        self._main: tuple[Spec, Session] | None = None
        self._git_lock = threading.Lock()

    def is_ready(self, spec: Spec) -> bool:
        try:
            return self._ready.read_text() == spec.base
        except FileNotFoundError:
            return False

    @property
    def active(self) -> bool:
        return any(session.alive for session in self._sessions)

    def open(self, spec: Spec, base: str, tree: str, setup: str, setup_network: Network = False) -> dict[str, Any]:
        """Rebuild the workspace: check out the base commit, then the tree, then run `setup`."""
        self.stop()
        blocked = []
        with self._git_lock:
            if self._folder.name != WORK and not (self._task_folder / WORK / "ready").exists():
                raise Refusal(NO_WORKSPACE, "The Task's files are not on this executor.")
            self._ready.unlink(missing_ok=True)
            remove(self._folder)
            for folder in (self._files, self._home, self._store, self._incoming):
                folder.mkdir(parents=True, exist_ok=True)
            self._policy.mirrors.write_to(self._home)
            lent = [os.path.relpath(path, spec.mount) for path in spec.lend if Path(spec.mount) in Path(path).parents]
            with self._git_session(spec, writes=True) as git:
                what = {"base": base, "tree": tree, "commit": self._folder.name != WORK}
                git.call("check_out", dirs=self._dirs(), incoming=str(self._incoming), lent=lent, **what)
                for upload in self._incoming.iterdir():
                    upload.unlink()
                if not spec.sandboxed:
                    git.call("link", files=str(self._files), checkout=spec.mount, lent=lent)
                if setup:
                    for_setup, reported = replace(spec, network=setup_network, services=[]), self._blocked.reported
                    with self._session(self._confine(for_setup), self._proxy(for_setup, in_setup=True)) as session:
                        ending = self._shell(session, for_setup, "setup", setup, SETUP_SECONDS)
                    blocked = ending.pop("blocked")
                    if ending["exit_code"] != 0:
                        return {"setup": ending, "blocked": blocked}
                    self._blocked.reported = (
                        reported  # The model does not see this output, so the next command repeats it.
                    )
                    git.call("note_setup", dirs=self._dirs())
            self._ready.write_text(spec.base)
        return {"setup": None, "blocked": blocked}

    def run(self, spec: Spec, id: str, command: str, timeout: float) -> dict[str, Any]:
        return self._shell(self._main_session(spec), spec, id, command, timeout)

    def file_tool(self, spec: Spec, op: str, **arguments: object) -> dict[str, Any]:
        return self._main_session(spec).call(op, confined=not spec.sandboxed, **arguments)

    def snapshot(self, spec: Spec, **arguments: object) -> tuple[dict[str, Any], bytes]:
        """Return the tree of the files that are not ignored, and a pack of what `since` lacks."""
        pack = self._store / f"outgoing-{secrets.token_hex(4)}"
        try:
            with self._git_lock, self._git_session(spec, writes=False) as git:
                result = git.call("snapshot", dirs=self._dirs(), pack=str(pack), **arguments)
            if not result["changed"]:
                return result, b""
            with os.fdopen(os.open(pack, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK), "rb") as file:
                return result, file.read()
        finally:
            pack.unlink(missing_ok=True)

    def reset(self, spec: Spec) -> dict[str, Any]:
        with self._git_lock, self._git_session(spec, writes=True) as git:
            return git.call("reset", dirs=self._dirs())

    def stop(self) -> None:
        """Stop all sandboxes of this workspace."""
        with self._sessions_lock:
            sessions, self._sessions, self._main = self._sessions, [], None
        for session in sessions:
            session.stop()

    def suspend(self, suspended: bool) -> None:
        for session in self._sessions:
            session.suspend(suspended)

    def stop_commands(self) -> None:
        with self._sessions_lock:
            main, self._main = self._main, None
        if main:
            main[1].stop()

    def _shell(self, session: Session, spec: Spec, id: str, command: str, timeout: float) -> dict[str, Any]:
        since = self._blocked.reported
        ending = session.call(
            "run",
            id=id,
            command=command,
            timeout=timeout,
            env=variables.for_commands(spec, self._files, self._home, self._policy.mirrors, session.proxy_port),
            services=spec.services,
            memory_mb=spec.memory_mb,
            max_processes=spec.processes,
            shapes=spec.token_shapes,
        )
        return {**ending, "blocked": self._blocked.report(since)}

    def _proxy(self, spec: Spec, *, in_setup: bool = False) -> Proxy | None:
        if not self._is_confined(spec):
            return None

        def on_blocked(to: Destination, cause: str) -> None:
            self._blocked.add(to, self._policy.explain(cause, in_setup=in_setup))

        return Proxy(self._policy.rules(spec), self._policy.connect, on_blocked)

    def _is_confined(self, spec: Spec) -> bool:
        return isinstance(self._confinement, Landlock) or (spec.sandboxed and self._confinement is not None)

    def _main_session(self, spec: Spec) -> Session:
        with self._sessions_lock:
            if self._main and self._main[0] != spec:
                self._main[1].stop("its sandbox was restarted with a new configuration")
            if not self._main or not self._main[1].alive:
                self._main = spec, self._start(self._confine(spec), self._proxy(spec))
            return self._main[1]

    def _confine(self, spec: Spec) -> list[str]:
        if isinstance(self._confinement, Landlock):
            return self._confinement.command({self._files: True, self._home: True})
        if not (spec.sandboxed and self._confinement):
            return []
        return self._confinement.command(Path(spec.mount), self._files, home=self._home, lend=spec.lend)

    def _start(self, confine: list[str], proxy: Proxy | None) -> Session:
        with self._sessions_lock:
            library = self._confinement.library if confine and self._confinement else PACKAGE
            session = Session(confine, self._files, library, proxy)
            self._sessions = [*(other for other in self._sessions if other.alive), session]
        return session

    @contextmanager
    def _session(self, confine: list[str], proxy: Proxy | None = None) -> Iterator[Session]:
        session = self._start(confine, proxy)
        try:
            yield session
        finally:
            session.stop()

    @contextmanager
    def _git_session(self, spec: Spec, *, writes: bool) -> Iterator[Session]:
        """Start a sandbox for the executor's git commands. It sees the private git folder, and runs no Task code."""
        visible = {self._incoming: False, self._files: writes}
        confine = []
        if isinstance(self._confinement, Landlock):
            confine = self._confinement.command({self._store: True, **visible})
        elif spec.sandboxed and self._confinement:
            confine = self._confinement.command(self._store, self._store, also=visible)
        with self._session(confine) as session:
            yield session

    def _dirs(self) -> dict[str, str]:
        return {"files": str(self._files), "store": str(self._store)}


def empty(folder: Path, keep: str = "") -> None:
    for path in folder.iterdir():
        if path.name != keep:
            remove(path) if path.is_dir() and not path.is_symlink() else path.unlink()


def remove(folder: Path) -> None:
    """Delete a folder, even if a command removed the permission to list or change parts of it."""
    shutil.rmtree(folder, ignore_errors=True)
    if not folder.exists():
        return
    folder.chmod(stat.S_IRWXU)
    for parent, names, _ in os.walk(folder):
        for path in (Path(parent, name) for name in names):
            if not path.is_symlink():
                path.chmod(stat.S_IRWXU)
    shutil.rmtree(folder)
