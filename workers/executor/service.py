"""The request handler that is shared by the HTTP server and by Machines that dial out."""

import re
import threading
from collections.abc import Callable, Collection, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from . import sandbox
from .egress.policy import Policy
from .inside import tools
from .journal import INTERRUPTED, Journal, answer_of
from .protocol import BASE, CANNOT_SERVE, CHECK, NO_WORKSPACE, OLD_FENCE, VERSION, WORK, Refusal, Spec
from .workspace import Confinement, Workspace, remove

_NAME = re.compile(r"[\w-]{1,64}", re.ASCII)


class TaskState:
    """One Task's journal, workspaces and latest fencing number."""

    def __init__(
        self, folder: Path, confinement: Confinement, policy: Policy, on_finish: Callable[[str], None]
    ) -> None:
        self.folder = folder
        self.journal = Journal(folder / "journal", on_finish)
        self.workspaces = {name: Workspace(folder, name, confinement, policy) for name in (WORK, CHECK, BASE)}
        self._lock = threading.Lock()
        try:
            self._fence = int((folder / "fence").read_text())
        except (OSError, ValueError):
            self._fence = 0

    def check_fence(self, fence: int) -> None:
        with self._lock:
            if fence < self._fence:
                raise Refusal(OLD_FENCE, f"Lease {fence} has been replaced by lease {self._fence}.")
            if fence > self._fence:
                self.folder.mkdir(parents=True, exist_ok=True)
                (self.folder / "fence").write_text(str(fence))
                self._fence = fence

    def stop(self, unless_after: float = float("inf")) -> None:
        with self._lock:
            if self._fence <= unless_after:
                for workspace in self.workspaces.values():
                    workspace.stop()


class Executor:
    """Serves any number of Tasks, each in its own sandbox. Pod and Machine override a few methods."""

    is_pod = False

    def __init__(self, root: Path, bwrap: str | None, hidden: Sequence[Path], policy: Policy | None = None) -> None:
        self._policy = policy or Policy()
        self._root = root.resolve()
        self._root.mkdir(mode=0o700, parents=True, exist_ok=True)
        self.problem, self._confinement = self._set_up_confinement(bwrap, hidden)
        self._lock = threading.RLock()
        self._states: dict[str, TaskState] = {}
        self.on_finish: Callable[[str, str], None] = lambda task, id: None

    def _set_up_confinement(self, bwrap: str | None, hidden: Sequence[Path]) -> tuple[str, Confinement]:
        problem = sandbox.probe(bwrap)
        return problem, None if problem else sandbox.Bubblewrap(bwrap or "bwrap", self._root, hidden)

    def _restrict(self, spec: Spec) -> Spec:
        return spec

    @property
    def isolation(self) -> str:
        return "bubblewrap" if self._confinement else "none"

    def handle(self, request: dict[str, Any], payload: bytes) -> tuple[dict[str, Any], bytes]:
        """Return an answer and its payload. The answer has `result`, or `refused` and `message`, or `running`."""
        try:
            return self._handle(request, payload)
        except Refusal as refusal:
            return {"refused": refusal.code, "message": str(refusal)}, b""
        except OSError as error:
            return {"refused": "environment", "message": f"the executor failed ({error})"}, b""

    def _handle(self, request: dict[str, Any], payload: bytes) -> tuple[dict[str, Any], bytes]:
        if request["version"] != VERSION:
            raise Refusal(
                CANNOT_SERVE, f"The executor speaks protocol {VERSION}, not {request['version']}: upgrade it."
            )
        op, arguments, id = request["op"], request["arguments"], _name(request["id"])
        spec = self._restrict(Spec.read(request["spec"]))
        if spec.sandboxed and self.problem:
            raise Refusal(CANNOT_SERVE, self.problem)
        state = self._state(request["task"])
        state.check_fence(request["fence"])
        workspace = state.workspaces[request["workspace"]]

        if op == "upload":
            _upload(state.folder / "incoming" / _name(arguments["name"]), arguments["offset"], payload)
            return {"result": {}}, b""
        if op == "stop":
            workspace.stop_commands()
            return {"result": {}}, b""
        if op != "open" and not workspace.is_ready(spec):
            raise Refusal(NO_WORKSPACE, "The Task's files are not on this executor.")
        if op == "touch":
            return {"result": {}}, b""
        if op == "snapshot":
            result, pack = workspace.snapshot(spec, **arguments)
            return {"result": result}, pack
        if op == "reset":
            return answer_of(partial(workspace.reset, spec)), b""
        if op in tools.REPEATABLE:
            return answer_of(partial(workspace.file_tool, spec, op, **arguments)), b""

        changes: dict[str, Callable[..., dict[str, Any]]] = {
            "open": partial(self._open, workspace, spec),
            "run": partial(workspace.run, spec, id),
            **dict.fromkeys(tools.ONCE, partial(workspace.file_tool, spec, op)),
        }
        if op not in changes:
            raise Refusal(CANNOT_SERVE, f"The executor does not know the request {op!r}: upgrade it.")
        state.journal.start(id, partial(changes[op], **arguments))
        return state.journal.answer(id, request["wait"]) or {"running": True}, b""

    def _open(self, workspace: Workspace, spec: Spec, **arguments: Any) -> dict[str, Any]:
        return workspace.open(spec, **arguments)

    def answer(self, task: str, id: str) -> dict[str, Any] | None:
        """Return the answer to a request, or None while it runs."""
        is_known = (self._root / _name(task) / "fence").exists()
        return self._state(task).journal.answer(_name(id)) if is_known else INTERRUPTED

    def tasks(self) -> list[str]:
        return [path.parent.name for path in self._root.glob("*/fence") if _NAME.fullmatch(path.parent.name)]

    def active_tasks(self) -> list[str]:
        states = list(self._states.items())
        return [task for task, state in states if any(workspace.active for workspace in state.workspaces.values())]

    def stop_all(self) -> None:
        for state in list(self._states.values()):
            state.stop()

    def keep_suspended(self, tasks: Collection[str]) -> None:
        """Suspend these Tasks' commands, and let all others run."""
        for task, state in list(self._states.items()):
            for workspace in state.workspaces.values():
                workspace.suspend(task in tasks)

    def stop_parked(self, task: str, fence: int) -> None:
        """Stop a parked Task's sandbox, unless a lease newer than `fence` has resumed the Task."""
        if state := self._states.get(task):
            state.stop(unless_after=fence)

    def stop(self, task: str) -> None:
        if state := self._states.get(task):
            state.stop()

    def forget(self, task: str) -> None:
        self.stop(task)
        with self._lock:
            self._states.pop(task, None)
        self._clear(self._root / _name(task))

    def _clear(self, folder: Path) -> None:
        remove(folder)

    def _state(self, task: str) -> TaskState:
        with self._lock:
            if task not in self._states:
                folder = self._root / _name(task)
                self._states[task] = TaskState(
                    folder, self._confinement, self._policy, lambda id: self.on_finish(task, id)
                )
            return self._states[task]


def _name(text: str) -> str:
    if not _NAME.fullmatch(text):
        raise Refusal("tool", f"{text[:80]!r} is not a valid id.")
    return text


def _upload(file: Path, offset: int, chunk: bytes) -> None:
    if offset and not file.exists():
        raise Refusal(NO_WORKSPACE, "The start of this upload is gone.")
    file.parent.mkdir(parents=True, exist_ok=True)
    with file.open("r+b" if offset else "wb") as stream:
        stream.seek(offset)
        stream.write(chunk)
