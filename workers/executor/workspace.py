"""One folder of a Task's files, and the sandboxes that may touch it. The executor itself never reads those files."""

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
from .egress.policy import Policy, Refusals
from .egress.proxy import Proxy
from .landlock import Landlock
from .protocol import NO_WORKSPACE, WORK, Network, Refusal, Spec
from .sandbox import PACKAGE, Bubblewrap
from .session import Session

SETUP_SECONDS = 1800

Walls = Bubblewrap | Landlock | None


class Workspace:
    def __init__(self, task_folder: Path, name: str, walls: Walls, policy: Policy) -> None:
        self._task_folder = task_folder
        self._folder = task_folder / name
        self._files, self._home, self._ready = (self._folder / part for part in ("files", "home", "ready"))
        self._store, self._incoming = task_folder / "store", task_folder / "incoming"
        self._walls, self._policy, self._refusals = walls, policy, Refusals()
        self._sessions_lock = threading.RLock()
        self._sessions: list[Session] = []
        self._main: tuple[Spec, Session] | None = None
        self._trees_lock = threading.Lock()

    def is_ready(self, spec: Spec) -> bool:
        try:
            return self._ready.read_text() == spec.base
        except FileNotFoundError:
            return False

    @property
    def active(self) -> bool:
        return any(session.alive for session in self._sessions)

    def open(self, spec: Spec, base: str, tree: str, setup: str, setup_network: Network = False) -> dict[str, Any]:
        """Make it afresh: the base commit, then the tree, then `setup`."""
        self.stop()
        blocked = []
        with self._trees_lock:
            if self._folder.name != WORK and not (self._task_folder / WORK / "ready").exists():
                raise Refusal(NO_WORKSPACE, "The Task's files are not on this executor.")
            self._ready.unlink(missing_ok=True)
            remove(self._folder)
            for folder in (self._files, self._home, self._store, self._incoming):
                folder.mkdir(parents=True, exist_ok=True)
            self._policy.mirrors.write_to(self._home)
            lent = [os.path.relpath(path, spec.mount) for path in spec.lend if Path(spec.mount) in Path(path).parents]
            with self._trees(spec, writes=True) as trees:
                what = {"base": base, "tree": tree, "commit": self._folder.name != WORK}
                trees.call("check_out", places=self._places(), incoming=str(self._incoming), lent=lent, **what)
                for upload in self._incoming.iterdir():
                    upload.unlink()
                if not spec.sandboxed:
                    trees.call("link", files=str(self._files), checkout=spec.mount, lent=lent)
                if setup:
                    for_setup, told = replace(spec, network=setup_network, services=[]), self._refusals.told
                    with self._session(self._confine(for_setup), self._proxy(for_setup, in_setup=True)) as session:
                        ending = self._shell(session, for_setup, setup, SETUP_SECONDS)
                    blocked = ending.pop("blocked")
                    if ending["exit_code"] != 0:
                        return {"setup": ending, "blocked": blocked}
                    self._refusals.told = told  # The model does not see this output, so the next command tells it.
                    trees.call("note_setup", places=self._places())
            self._ready.write_text(spec.base)
        return {"setup": None, "blocked": blocked}

    def run(self, spec: Spec, command: str, timeout: float) -> dict[str, Any]:
        return self._shell(self._main_session(spec), spec, command, timeout)

    def file_tool(self, spec: Spec, op: str, **arguments: object) -> dict[str, Any]:
        return self._main_session(spec).call(op, confined=not spec.sandboxed, **arguments)

    def file_tool_with_git(self, spec: Spec, op: str, **arguments: object) -> dict[str, Any]:
        return self.file_tool(spec, op, programs=os.pathsep.join(variables.system_path()), **arguments)

    def snapshot(self, spec: Spec, **arguments: object) -> tuple[dict[str, Any], bytes]:
        """Return the tree of the files that are not ignored, and a pack of what `since` lacks."""
        pack = self._store / f"outgoing-{secrets.token_hex(4)}"
        try:
            with self._trees_lock, self._trees(spec, writes=False) as trees:
                result = trees.call("snapshot", places=self._places(), pack=str(pack), **arguments)
            if not result["changed"]:
                return result, b""
            with os.fdopen(os.open(pack, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK), "rb") as file:
                return result, file.read()
        finally:
            pack.unlink(missing_ok=True)

    def reset(self, spec: Spec) -> dict[str, Any]:
        with self._trees_lock, self._trees(spec, writes=True) as trees:
            return trees.call("reset", places=self._places())

    def stop(self) -> None:
        """End every sandbox on these files."""
        with self._sessions_lock:
            sessions, self._sessions, self._main = self._sessions, [], None
        for session in sessions:
            session.stop()

    def suspend(self, on: bool) -> None:
        for session in self._sessions:
            session.suspend(on)

    def stop_commands(self) -> None:
        with self._sessions_lock:
            main, self._main = self._main, None
        if main:
            main[1].stop()

    def _shell(self, session: Session, spec: Spec, command: str, timeout: float) -> dict[str, Any]:
        since = self._refusals.told
        ending = session.call(
            "run",
            command=command,
            timeout=timeout,
            env=variables.for_commands(spec, self._files, self._home, self._policy.mirrors, session.proxy_port),
            services=spec.services,
            memory_mb=spec.memory_mb,
            processes=spec.processes,
            shapes=spec.token_shapes,
            programs=os.pathsep.join(variables.system_path()),
        )
        return {**ending, "blocked": self._refusals.tell(since)}

    def _proxy(self, spec: Spec, *, in_setup: bool = False) -> Proxy | None:
        if not self._is_confined(spec):
            return None

        def on_blocked(to: Destination, cause: str) -> None:
            self._refusals.add(to, self._policy.explain(cause, in_setup=in_setup))

        return Proxy(self._policy.reach(spec), self._policy.connect, on_blocked)

    def _is_confined(self, spec: Spec) -> bool:
        return isinstance(self._walls, Landlock) or (spec.sandboxed and self._walls is not None)

    def _main_session(self, spec: Spec) -> Session:
        with self._sessions_lock:
            if self._main and self._main[0] != spec:
                self._main[1].stop("its sandbox was restarted with a new configuration")
            if not self._main or not self._main[1].alive:
                self._main = spec, self._start(self._confine(spec), self._proxy(spec))
            return self._main[1]

    def _confine(self, spec: Spec) -> list[str]:
        if isinstance(self._walls, Landlock):
            return self._walls.command({self._files: True, self._home: True})
        if not (spec.sandboxed and self._walls):
            return []
        return self._walls.command(Path(spec.mount), self._files, home=self._home, lend=spec.lend)

    def _start(self, confine: list[str], proxy: Proxy | None) -> Session:
        with self._sessions_lock:
            library = self._walls.library if confine and self._walls else PACKAGE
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
    def _trees(self, spec: Spec, *, writes: bool) -> Iterator[Session]:
        """A sandbox for our own git commands: it sees the git folder that the Task cannot, and runs no Task's code."""
        seen = {self._incoming: False, self._files: writes}
        confine = []
        if isinstance(self._walls, Landlock):
            confine = self._walls.command({self._store: True, **seen})
        elif spec.sandboxed and self._walls:
            confine = self._walls.command(self._store, self._store, also=seen)
        with self._session(confine) as session:
            yield session

    def _places(self) -> dict[str, str]:
        return {
            "files": str(self._files),
            "store": str(self._store),
            "programs": os.pathsep.join(variables.system_path()),
        }


def empty(folder: Path, but: str = "") -> None:
    for path in folder.iterdir():
        if path.name != but:
            remove(path) if path.is_dir() and not path.is_symlink() else path.unlink()


def remove(folder: Path) -> None:
    """Delete a folder, also where a command took away its own right to list or change a part of it."""
    shutil.rmtree(folder, ignore_errors=True)
    if not folder.exists():
        return
    folder.chmod(stat.S_IRWXU)
    for parent, names, _ in os.walk(folder):
        for path in (Path(parent, name) for name in names):
            if not path.is_symlink():
                path.chmod(stat.S_IRWXU)
    shutil.rmtree(folder)
