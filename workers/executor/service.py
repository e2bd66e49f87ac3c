"""The request handler that is shared by the HTTP server and by Machines that dial out."""

import os
import re
import threading
from collections.abc import Callable, Collection, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from . import cache, folders, full_disk, sandbox
from .checkout import Confinement, Host
from .egress.policy import Policy
from .environments import Environments
from .inside import tools
from .inside.git import DISK_FULL
from .journal import INTERRUPTED, Journal, answer_of
from .preparation import SetupFailed
from .protocol import (
    BASE,
    CANNOT_SERVE,
    CHECK,
    NO_HISTORY,
    NO_WORKSPACE,
    OLD_FENCE,
    TAKEN,
    VERSION,
    WARMING,
    WORK,
    Refusal,
    Spec,
)
from .session import Session
from .workspace import Workspace

_NAME = re.compile(r"[\w-]{1,64}", re.ASCII)
# How many workspaces one Project opens at once. More would be no faster, and would slow down other Projects.
_OPENING = 2 * (os.cpu_count() or 1)


class TaskState:
    """One Task's journal, workspaces and latest fencing number. Its workspaces are in the folder `place`."""

    def __init__(self, folder: Path, place: Path, host: Host, on_finish: Callable[[str], None]) -> None:
        self.folder = folder
        self.incoming = place / "store/incoming"
        self.journal = Journal(folder / "journal", on_finish)
        private: dict[str, Environments] = {}
        self.workspaces = {name: Workspace(place / name, host, private) for name in (WORK, CHECK, BASE)}
        self.doubted: set[str] = set()
        # An earlier request that still waits for its turn must not undo the latest one.
        self.latest_open: dict[Workspace, object] = {}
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
                # The number only grows, so it is overwritten in place: a full disk cannot leave the file empty.
                with os.fdopen(os.open(self.folder / "fence", os.O_WRONLY | os.O_CREAT, 0o666), "w") as file:
                    file.write(str(fence))
                self._fence = fence

    def stop(self, unless_after: float = float("inf")) -> None:
        with self._lock:
            if self._fence <= unless_after:
                for workspace in self.workspaces.values():
                    workspace.stop()


class Executor:
    """Serves any number of Tasks, each in its own sandbox. Pod and Machine override a few methods."""

    is_pod = False
    is_machine = False

    def __init__(
        self,
        root: Path,
        bwrap: str | None,
        hidden: Sequence[Path],
        policy: Policy | None = None,
        cache_gigabytes: float = cache.GIGABYTES,
    ) -> None:
        self._root = root.resolve()
        self._root.mkdir(mode=0o700, parents=True, exist_ok=True)
        self.problem, self._confinement = self._set_up_confinement(bwrap, hidden)
        self._cache = cache.Cache(self._root, cache_gigabytes, self._cached_in_use)
        self._host = Host(self._confinement, policy or Policy(), self._cache, self.is_pod)
        self._lock = threading.RLock()
        self._states: dict[str, TaskState] = {}
        self._opening: dict[str, threading.Semaphore] = {}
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
            answer, payload = self._handle(request, payload)
        except Refusal as refusal:
            answer, payload = {"refused": refusal.code, "message": str(refusal)}, b""
        except OSError as error:
            answer, payload = {"refused": "environment", "message": f"the executor failed ({error})"}, b""
        needs_room = full_disk.refused(self._root, request["op"], answer)
        if needs_room or DISK_FULL.search(answer.get("message", "")):
            self._cache.trim()
        if needs_room:
            message = f"The executor's disk is full; make room in {self._root}."
            return {"refused": CANNOT_SERVE, "message": message, "disk_full": True}, b""
        return answer, payload

    def _handle(self, request: dict[str, Any], payload: bytes) -> tuple[dict[str, Any], bytes]:
        if request["version"] < VERSION and not self.is_machine:
            # The Worker queues its Task again, for one that the rolling upgrade has reached.
            raise Refusal(TAKEN, "The executor is of a later release than this Worker.")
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
            _upload(state.incoming / _name(arguments["name"]), arguments["offset"], payload)
            return {"result": {}}, b""
        if op == "tips":
            return {"result": self._tips(spec, **arguments)}, b""
        if op == "stop":
            workspace.stop_commands()
            return {"result": {}}, b""
        if op not in ("history", "open", "warm") and not workspace.is_ready(spec) and not state.journal.has(id):
            raise Refusal(NO_WORKSPACE, "The Task's files are not on this executor.")
        if op == "touch":
            return {"result": {}}, b""
        if op == "snapshot":
            result, pack = workspace.snapshot(spec, **arguments)
            return {"result": result}, pack
        if op in tools.REPEATABLE:
            return answer_of(partial(workspace.file_tool, spec, op, **arguments)), b""

        changes: dict[str, Callable[..., dict[str, Any]]] = {
            "history": partial(self._add_history, state, spec),
            "open": partial(self._open, state, workspace, spec),
            "warm": partial(self._warm, request["task"], spec),
            "settle": partial(_settle, state, workspace, spec),
            "reset": partial(workspace.reset, spec),
            "run": partial(workspace.run, spec, id),
            **dict.fromkeys(tools.ONCE, partial(workspace.file_tool, spec, op)),
        }
        if op not in changes:
            raise Refusal(CANNOT_SERVE, f"The executor does not know the request {op!r}: upgrade it.")
        state.journal.start(id, partial(_unless_setup_fails, partial(changes[op], **arguments)))
        answer = state.journal.answer(id, request["wait"]) or {"running": True}
        # The request was not carried out, and a Worker now knows why. When it asks again, start afresh.
        result = answer.get("result", {})
        if "setup" in result or answer.get("refused") == NO_HISTORY:
            state.journal.forget(id)
            workspace.retry_setup()
        # A Task's own command is never run twice. Its model sees what a full disk did to it, and may make room.
        ending = result.get("setup") or (op == "run" and request["workspace"] != WORK and result)
        what = "setup" if "setup" in result else f"{request['workspace']} {arguments.get('command')}"
        if ending and full_disk.spoilt(self._root, ending, state.doubted, what):
            answer = {"refused": "environment", "message": "No space left on device"}
        if DISK_FULL.search(answer.get("message", "")) or full_disk.refused(self._root, op, answer):
            state.journal.forget(id)
        return answer, b""

    def _tips(self, spec: Spec, wanted: list[str], names: dict[str, Any] | None, damaged: bool) -> dict[str, Any]:
        """Say which commits the mirror lacks, and if so which it has. If it lacks none, it takes the refs' names."""
        mirror = self._cache.mirror(_name(spec.repository))
        if damaged:
            mirror.clear()
        known = mirror.tips()
        if not (missing := sorted(set(wanted) - known)) and names:
            mirror.name(**names)
        return {"missing": missing, "known": sorted(known) if missing else [], "shallow": mirror.cut()}

    def _add_history(self, state: TaskState, spec: Spec, pack: str, **tips: list[str]) -> dict[str, Any]:
        self._cache.mirror(_name(spec.repository)).add(state.incoming / _name(pack), **tips)
        self._cache.trim()
        return {}

    def _open(self, state: TaskState, workspace: Workspace, spec: Spec, packs: list[str], **how: Any) -> dict[str, Any]:
        files = [state.incoming / _name(pack) for pack in packs]
        try:
            # The other workspaces need the objects of this one's checkpoints.
            if workspace is not (work := state.workspaces[WORK]) and not work.has_files:
                raise Refusal(NO_WORKSPACE, "The Task's files are not on this executor.")
            turn = state.latest_open[workspace] = object()
            with self._opening.setdefault(spec.project, threading.Semaphore(_OPENING)):
                if self._states.get(state.folder.name) is not state or state.latest_open[workspace] is not turn:
                    raise Refusal(NO_WORKSPACE, "The Task ended or began again while it waited for its turn.")
                workspace.open(spec, packs=files, **how)
        except Refusal as refusal:
            if refusal.code == NO_HISTORY:
                files = []  # The Worker mends the mirror, and repeats this request.
            raise
        finally:
            for file in files:
                file.unlink(missing_ok=True)
        return {}

    def _warm(self, name: str, spec: Spec, tree: str) -> dict[str, Any]:
        """Prepare the environment of a trusted commit before any Task needs it."""
        workspace = self._state(name).workspaces[WORK]
        try:
            workspace.open(spec, tree, tree, "", [], trusted=True)
            workspace.await_environment(spec)
        finally:
            self.forget(name)
        return {}

    def _cached_in_use(self) -> set[Path]:
        workspaces = [each for state in list(self._states.values()) for each in state.workspaces.values()]
        return {folder for workspace in workspaces for folder in workspace.cached_folders()}

    def setup_outputs(self) -> dict[str, str]:
        """Return the latest lines of each `setup` that a Task waits for."""
        states = [(task, state) for task, state in list(self._states.items()) if not task.startswith(WARMING)]
        return {
            task: text for task, state in states for each in state.workspaces.values() if (text := each.setup_output)
        }

    def running_commands(self, task: str) -> dict[str, tuple[str, Session]]:
        """Return the Task's running commands, its checks too, each with its sandbox."""
        workspaces = state.workspaces.values() if (state := self._states.get(task)) else ()
        return {id: running for each in workspaces for id, running in each.running.copy().items()}

    def answer(self, task: str, id: str) -> dict[str, Any] | None:
        """Return the answer to a request, or None while it runs."""
        is_known = (self._root / _name(task) / "fence").exists()
        return self._state(task).journal.answer(_name(id)) if is_known else INTERRUPTED

    def tasks(self) -> list[str]:
        return [path.parent.name for path in self._root.glob("*/fence") if self._is_task(path.parent.name)]

    def _is_task(self, name: str) -> bool:
        return bool(_NAME.fullmatch(name)) and not (name.startswith(WARMING) and name in self._states)

    def active_tasks(self) -> list[str]:
        states = [(task, state) for task, state in list(self._states.items()) if self._is_task(task)]
        return [task for task, state in states if any(workspace.active for workspace in state.workspaces.values())]

    def stop_all(self) -> None:
        for task in list(self._states):
            self.stop(task)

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
        """Stop a Task that has ended."""
        if state := self._states.get(task):
            for workspace in state.workspaces.values():
                workspace.close()

    def forget(self, task: str) -> None:
        self.stop(task)
        with self._lock:
            self._states.pop(task, None)
        self._clear(self._root / _name(task))

    def _clear(self, folder: Path) -> None:
        if folder.is_dir():
            folders.empty(folder, "fence")  # If the executor dies meanwhile, `tasks` finds the rest by that file.
        folders.remove(folder)

    def _state(self, task: str) -> TaskState:
        with self._lock:
            if task not in self._states:
                folder = self._root / _name(task)
                self._states[task] = TaskState(folder, self._place(folder), self._host, partial(self._finished, task))
            return self._states[task]

    def _place(self, folder: Path) -> Path:
        return folder

    def _finished(self, task: str, id: str) -> None:
        self.on_finish(task, id)


def _unless_setup_fails(work: Callable[[], dict[str, Any]]) -> dict[str, Any]:
    try:
        return work()
    except SetupFailed as failure:
        return {"setup": {**failure.ending, "blocked": [], "whole": ""}, "blocked": failure.ending["blocked"]}


def _settle(state: TaskState, workspace: Workspace, spec: Spec) -> dict[str, Any]:
    if workspace is state.workspaces[WORK]:
        workspace.await_environment(spec)
        return {"changed": False}
    return {"changed": workspace.keep_setups_edits(spec, state.workspaces[WORK].environment_of_base)}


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
