"""An executor whose pod is the sandbox: it serves one Task, and starts the next with no process or file of that one."""

import os
import signal
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from . import landlock
from .egress.policy import Policy
from .inside import linux
from .inside.sandbox import descendants
from .protocol import TAKEN, Refusal, Spec
from .service import Executor, TaskState
from .workspace import Walls, Workspace, empty

_CLAIMED = ".superagent-pod"


class Pod(Executor):
    """It must have its process to itself, as it ends every child of that."""

    is_pod = True

    def __init__(self, root: Path, scratch: Sequence[Path], policy: Policy) -> None:
        self._scratch = [folder.resolve() for folder in scratch]
        super().__init__(root, None, (), policy)
        if not (self._root / _CLAIMED).exists():
            for folder in (self._root, *self._scratch):
                if any(folder.iterdir()):
                    raise OSError(f"a pod empties {folder} after each Task, so it must be empty at first")
            (self._root / _CLAIMED).touch()
        # A container that restarts keeps its volumes, and with them its Task.
        self._task = next(iter(super().tasks()), "")
        if not self._task:
            self._wipe()

    def _build_walls(self, bwrap: str | None, hidden: Sequence[Path]) -> tuple[str, Walls]:
        if problem := landlock.probe():
            return problem, None
        linux.guard_this_process()
        return "", landlock.Landlock(self._root, self._scratch)

    def _bounded(self, spec: Spec) -> Spec:
        return replace(spec, sandboxed=False, lend=[])

    @property
    def isolation(self) -> str:
        return "pod" if self._walls else "none"

    def tasks(self) -> list[str]:
        return [self._task] if self._task else []

    active_tasks = tasks

    def forget(self, task: str) -> None:
        with self._lock:
            if task == self._task:
                self.stop(task)
                self._holdings.clear()
                self._wipe()
                self._task = ""

    def _holding(self, task: str) -> TaskState:
        with self._lock:
            if self._task not in ("", task):
                raise Refusal(TAKEN, "This pod serves another Task.")
            holding, self._task = super()._holding(task), task
            return holding

    def _open(self, workspace: Workspace, spec: Spec, **arguments: Any) -> dict[str, Any]:
        # All in a pod share one loopback and one /tmp, through which what the Task left behind could steer a check,
        # or use the wider reach of `setup`.
        self.stop(self._task)
        self._clear_what_is_shared()
        return super()._open(workspace, spec, **arguments)

    def _wipe(self) -> None:
        self._clear_what_is_shared()
        empty(self._root, but=_CLAIMED)

    def _clear_what_is_shared(self) -> None:
        while left := descendants():
            for pid in left:
                with suppress(ProcessLookupError):
                    os.kill(pid, signal.SIGKILL)
            for pid in left:
                with suppress(ChildProcessError):
                    os.waitpid(pid, 0)
        for folder in self._scratch:
            empty(folder)
