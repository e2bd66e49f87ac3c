"""Manage a Task's workspace: open it on first use, save checkpoints as it changes, and restore it when it is lost."""

import base64
import logging
import secrets
import threading
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

from tasks.actions.execution.commands import Ending
from tasks.errors import LeaseLost, StorageAway
from tasks.models import Artifact, Isolation
from workers.errors import ExecutorAway, NeedsHuman
from workers.executor.inside.git import BASE_PACK, SHALLOW
from workers.executor.protocol import CHECK, CHUNK_BYTES, NO_WORKSPACE, WORK, Refusal
from workers.git.repositories import Mirror
from workers.leases import ActiveLease
from workers.run_state import RunState
from workers.workspace import setup_network
from workers.workspace.checkpoints import Checkpoints
from workers.workspace.executor_client import ExecutorClient

# After each wait of this length, the Worker checks whether its lease is lost.
POLL_SECONDS = 2

logger = logging.getLogger(__name__)

# A repository's whole history is in memory while it is sent.
_histories = threading.Semaphore(4)
_savers = ThreadPoolExecutor(4, "checkpoints")


class Workspace:
    def __init__(self, active: ActiveLease, state: RunState, mirror: Mirror) -> None:
        self._mirror = mirror
        self._active, self._task, self._state = active, active.task, state
        self._client = ExecutorClient(active)
        if state.inherited_call and self._task.executor_id and self._task.opened:
            self._client.unconfirmed.add(state.inherited_call)
        self.checkpoints = Checkpoints(active, state, self._client)
        self._openings = 0
        self._restored = False
        self._placed: tuple[int, int] | None = None
        self._saving: Future[None] | None = None

    @property
    def is_unsandboxed_machine(self) -> bool:
        """Whether its commands would run on someone's computer with no sandbox."""
        if not (self._task.machine_id or self._task.role.labels):
            return False
        executor = self._client.executor()
        return bool(executor.machine_id) and executor.isolation == Isolation.NONE

    def call(self, op: str, id: str, /, **arguments: object) -> dict[str, Any]:
        """Send a request to the Task's sandbox, and wait for its result."""
        while (result := self._request(op, id, arguments, POLL_SECONDS)) is None:
            pass
        return result

    def resolve(self, path: str) -> str:
        """Follow a path's symlinks. The result is relative to the workspace, or absolute if outside it."""
        return str(self.call("resolve", _new_id(), path=path)["path"])

    def start_command(self, id: str, command: str, timeout: float, wait: float) -> Ending | None:
        """Start or rejoin a command, and return how it ended, or None if it still runs after `wait` seconds."""
        result = self._request("run", id, {"command": command, "timeout": timeout}, wait)
        return None if result is None else Ending.read(result).spilled(self._task.id, id, result.get("whole", ""))

    def stop_and_save(self) -> str:
        """Stop the running commands, take a checkpoint, and return its tree."""
        if not self._state.files.last_write:
            return self._state.files.base_tree
        if not self._task.opened:
            return self.checkpoints.tree
        try:
            self._client.send("stop", _new_id(), {}, workspace=WORK)
            return self.checkpoints.take(name_ignored=True)
        except Refusal as refusal:
            if refusal.code != NO_WORKSPACE:
                raise
        self._open(self._openings)
        raise Refusal("environment", "finish was interrupted; check your files, then call it again.")

    def reopen(self) -> None:
        """Reset the files to the latest checkpoint. This is deliberate, so the model is not told of a restore."""
        self._open(self._openings)
        self._restored = False

    def replace_files(self, tree: str, pack: bytes) -> None:
        with self.checkpoints.lock:
            self.checkpoints.add(tree, pack)
            if self._task.opened:
                self.reopen()

    def run_checks(
        self, tree: str, commands: list[str], timeout: float, pack: bytes = b"", workspace: str = CHECK
    ) -> Iterator[Ending]:
        """Run commands in a fresh sandbox, on a copy of `tree`. `pack` has its objects that are in no checkpoint."""
        self.call("touch", _new_id())
        self._upload("for-checks", pack)
        failed_setup = self._make(workspace, tree)
        for number, command in enumerate(commands):
            if number and not failed_setup:
                self._client.send("reset", _new_id(), {}, workspace=workspace)
            if failed_setup:
                yield Ending(output=failed_setup.output, stopped="the setup command failed")
            else:
                yield Ending.read(self._until_done("run", {"command": command, "timeout": timeout}, workspace))
        self._client.send("stop", _new_id(), {}, workspace=workspace)

    def save_soon(self) -> None:
        """Take a checkpoint while the model thinks."""
        queued = self._saving and not (self._saving.running() or self._saving.done())
        if self._task.opened and self.checkpoints.may_be_behind and not queued:
            self._saving = _savers.submit(self._save_in_background)

    def save_before_parking(self) -> None:
        """Take a checkpoint. A parked Task loses its pod, so StorageAway is raised and the Task waits for storage."""
        self._save(despite=(Refusal, ExecutorAway, NeedsHuman))

    def save_if_possible(self) -> None:
        self._save(despite=(Refusal, ExecutorAway, NeedsHuman, StorageAway))

    def _save(self, despite: tuple[type[Exception], ...]) -> None:
        """Take a checkpoint now. If the files are gone already, the next request restores them and says so."""
        try:
            if self._task.opened and self.checkpoints.may_be_behind:
                self.checkpoints.catch_up()
        except despite as error:
            logger.warning("No checkpoint of Task %s could be taken: %s", self._task.id, error)

    def pop_restored(self) -> bool:
        """Say whether the workspace has been restored since the last call."""
        restored, self._restored = self._restored, False
        return restored

    def _save_in_background(self) -> None:
        try:
            self.save_if_possible()
        except LeaseLost:
            pass
        except Exception:
            logger.exception("No checkpoint of Task %s could be taken", self._task.id)

    def _request(self, op: str, id: str, arguments: dict[str, Any], wait: float) -> dict[str, Any] | None:
        openings = self._openings
        try:
            self._place_attachments()
            return self._client.send(op, id, arguments, workspace=WORK, wait=wait).result
        except Refusal as refusal:
            if refusal.code != NO_WORKSPACE:
                raise
        self._open(openings)
        if op == "run" and id in self._client.unconfirmed:
            # The command may have had effects outside the workspace, so only the model can decide to repeat it.
            raise Refusal("environment", "it was interrupted when its executor was lost")
        self._place_attachments()
        return self._client.send(op, id, arguments, workspace=WORK, wait=wait).result

    def _place_attachments(self) -> None:
        """Copy attachments into the workspace: once per lease, and again after new ones or a reopening."""
        state = self._openings, self._state.files.attachments
        task = self._task
        if self._placed == state or not (task.origin_id or task.root_id or self._state.files.attachments):
            return
        owners = {task.id, task.root_id or task.id}
        for sent in list(Artifact.objects.filter(task__in=owners, kind=Artifact.Kind.ATTACHMENT)):
            with sent.file.open("rb") as file:
                arguments = {"path": sent.name, "content": base64.b64encode(file.read()).decode()}
            try:
                self._client.send("place", _new_id(), arguments, workspace=WORK)
            except Refusal as refusal:
                if refusal.code == NO_WORKSPACE:
                    raise
                logger.warning("%s could not be given to %s: %s", sent, self._task, refusal)
        self._placed = state

    def _open(self, openings: int) -> None:
        with self.checkpoints.lock:
            if self._openings > openings:
                return  # A parallel call has opened it already.
            if self._task.files_in_place:
                self._active.update(files_in_place=False)
            if self._task.repo:
                self._upload_history()
            for number, pack in enumerate(self.checkpoints.packs()):
                self._upload(f"checkpoint-{number}", pack)
            if failed := self._make(WORK, self.checkpoints.tree):
                how = failed.stopped or f"exit code {failed.exit_code}"
                raise NeedsHuman(f"The setup command failed ({how}): {' '.join(failed.output[-600:].split())}")
            self._restored = self._task.opened and self._state.files.last_write > self._state.files.base_step
            self._active.update(opened=True, files_in_place=True)
            self._openings += 1

    def _upload_history(self) -> None:
        with _histories:
            pack, shallow = self._mirror.history(self._task.base_commit)
            self._upload(BASE_PACK, pack)
        self._upload(SHALLOW, shallow)

    def _upload(self, name: str, data: bytes) -> None:
        for offset in range(0, len(data), CHUNK_BYTES):
            chunk = data[offset : offset + CHUNK_BYTES]
            self._client.send("upload", _new_id(), {"name": name, "offset": offset}, workspace=WORK, payload=chunk)

    def _make(self, workspace: str, tree: str) -> Ending | None:
        """Build a workspace, and return how its setup ended if that failed."""
        setup = self._task.setup_command
        arguments: dict[str, object] = {"base": self._task.base_commit, "tree": tree, "setup": setup}
        arguments["setup_network"] = setup_network.for_setup(self._task, self._state, tree, self._mirror)
        failed = self._until_done("open", arguments, workspace)["setup"]
        return Ending.read(failed) if failed else None

    def _until_done(self, op: str, arguments: dict[str, Any], workspace: str) -> dict[str, Any]:
        id = _new_id()
        while (result := self._client.send(op, id, arguments, workspace=workspace, wait=POLL_SECONDS).result) is None:
            pass
        return result


def _new_id() -> str:
    return secrets.token_hex(8)
