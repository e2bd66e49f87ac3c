"""Manage a Task's workspace: open it on first use, save checkpoints as it changes, and restore it when it is lost."""

import base64
import logging
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any

from django.db import transaction

from tasks import timers
from tasks.actions.execution import commands, steps
from tasks.actions.execution.commands import Ending
from tasks.errors import LeaseLost, StorageAway
from tasks.models import Artifact, Isolation
from workers.errors import ExecutorAway, NeedsHuman
from workers.executor.protocol import NO_WORKSPACE, SETUP_FAILED, WORK, Refusal
from workers.git.mirrors import Mirror
from workers.leases import ActiveLease
from workers.run_state import RunState
from workers.workspace.checkpoints import Checkpoints
from workers.workspace.remote import POLL_SECONDS, Remote, new_id

# The least time between two checkpoints in the background, so that a burst of quick steps shares one.
CHECKPOINT_SECONDS = 0.5
_ANY_OUTAGE = Refusal, ExecutorAway, NeedsHuman, StorageAway

logger = logging.getLogger(__name__)

# It starts a thread only when none is idle. The limit is out of reach, so a slow checkpoint delays no other Task's.
_savers = ThreadPoolExecutor(10_000, "checkpoints")


class Workspace:
    def __init__(self, active: ActiveLease, state: RunState, mirror: Mirror) -> None:
        self._active, self._task, self._state = active, active.task, state
        self.remote = Remote(active, state, mirror)
        if state.inherited_call and self._may_have_sent_inherited_call():
            self.remote.client.unconfirmed.add(state.inherited_call)
        self.checkpoints = Checkpoints(
            active, state, lambda arguments: self.remote.send("snapshot", new_id(), arguments)
        )
        self.openings, self._is_lost = 0, False
        self._left_running: set[str] = set()
        self._placed: tuple[int, int] | None = None
        self._is_save_due, self._saved_at = False, float("-inf")

    def _may_have_sent_inherited_call(self) -> bool:
        """A Task that waits long gives up its pod. Whether it had sent the call then depends on why it stopped."""
        task = self._task
        return task.opened and (bool(task.executor_id) or self._state.turn.was_sent or steps.was_cut_short(task.id))

    @property
    def is_unsandboxed_machine(self) -> bool:
        """Whether its commands would run on someone's computer with no sandbox."""
        if not (self._task.machine_id or self._task.role.labels):
            return False
        executor = self.remote.client.executor()
        return bool(executor.machine_id) and executor.isolation == Isolation.NONE

    def call(self, op: str, id: str, /, **arguments: object) -> dict[str, Any]:
        """Send a request to the Task's sandbox, and wait for its result."""
        while (result := self._request(op, id, arguments, POLL_SECONDS)) is None:
            pass
        return result

    def resolve(self, path: str) -> str:
        """Follow a path's symlinks. The result is relative to the workspace, or absolute if outside it."""
        return str(self.call("resolve", new_id(), path=path)["path"])

    def start_command(self, id: str, command: str, timeout: float, wait: float) -> Ending | None:
        """Start or rejoin a command, and return how it ended, or None if it still runs after `wait` seconds."""
        result = self._request("run", id, {"command": command, "timeout": timeout}, wait)
        if result is None:
            self._left_running.add(id)
            return None
        return Ending.read(result).spilled(self._task.id, id, result.get("whole", ""))

    @property
    def may_have_sent_open_call(self) -> bool:
        return self._state.turn.next_call_key in self.remote.client.unconfirmed

    def count_unrecorded_writes(self) -> None:
        """A call with no result, or a Command whose end is unread, may have changed files that no Step tells of."""
        if (
            self.may_have_sent_open_call
            or commands.any_open(self._task.id)
            or commands.any_unread_ending(self._task.id)
        ):
            self.checkpoints.mark_behind()

    def may_be_running(self, id: str) -> bool:
        """Say whether this call's command may have been started before, and left to run."""
        return id == self._state.inherited_call or id in self._left_running

    def stop_and_save(self) -> str:
        """Stop the running commands, take a checkpoint, and return its tree."""
        if not self._state.files.last_write:
            return self._state.files.base_tree
        if not self._task.opened:
            return self.checkpoints.tree
        try:
            self.remote.ask("stop", {})
            return self.checkpoints.take(name_ignored=True)
        except Refusal as refusal:
            if refusal.code != NO_WORKSPACE:
                raise
        self._open(self.openings)
        if self.checkpoints.may_be_behind:
            raise Refusal("environment", "finish was interrupted; check your files, then call it again.")
        return self.checkpoints.tree  # All was saved, as it is when a waiting Task gives up its pod.

    def save_last(self) -> None:
        """Stop an ended Task's commands, and take a checkpoint. A workspace that is gone is not rebuilt for this."""
        self.remote.ask("stop", {})
        self.checkpoints.take()

    def reopen(self) -> None:
        """Reset the files to the latest checkpoint. This is deliberate, so the model is not told of a restore."""
        self._open(self.openings, is_deliberate=True)

    @contextmanager
    def replacing_files(self) -> Iterator[None]:
        """Store a checkpoint in this block, which is one transaction. Its files then replace the workspace's."""
        with self.checkpoints.lock:
            with transaction.atomic():
                yield
                self._active.update(files_in_place=False)
            if self._task.opened:
                self.reopen()

    def save_soon(self) -> None:
        """Take a checkpoint while the model thinks."""
        if self._task.opened and self.checkpoints.may_be_behind and not self._is_save_due:
            self._is_save_due = True
            _savers.submit(self._save_in_background)

    def save_before_parking(self) -> None:
        """Take a checkpoint. A parked Task loses its pod, so StorageAway is raised and the Task waits for storage."""
        self._save(despite=(Refusal, ExecutorAway, NeedsHuman))
        self.checkpoints.record_progress()

    def save_for_others(self) -> None:
        """Take a checkpoint that other Tasks will start from. An older one will not do, so any failure is raised."""
        try:
            self._save(despite=())
        except Refusal as refusal:
            if refusal.code != NO_WORKSPACE:
                raise
            self._open(self.openings)
            raise Refusal("environment", "it was interrupted; check your files, then call it again.") from None

    def save_if_possible(self) -> None:
        self._save(despite=_ANY_OUTAGE)
        self.checkpoints.record_progress()

    def _save(self, despite: tuple[type[Exception], ...]) -> None:
        """Take a checkpoint now. If the files are gone already, the next request restores them and says so."""
        try:
            if self._task.opened and self.checkpoints.may_be_behind:
                self.checkpoints.catch_up()
        except despite as error:
            logger.warning("No checkpoint of Task %s could be taken: %s", self._task.id, error)

    def after_results(self) -> None:
        """Call it once tools' results are stored. Until then, the next Worker must find all as it was."""
        if self._task.restored:
            self._active.update(restored=False)
        if self._is_lost:
            self._is_lost = False
            self._open(self.openings)

    def _save_in_background(self) -> None:
        time.sleep(max(self._saved_at + timers.pause(CHECKPOINT_SECONDS) - time.monotonic(), 0))
        try:
            with self.checkpoints.lock:  # So at most one more thread waits behind a slow checkpoint.
                self._is_save_due, self._saved_at = False, time.monotonic()
                self._save(despite=_ANY_OUTAGE)
        except LeaseLost:
            pass
        except Exception:
            logger.exception("No checkpoint of Task %s could be taken", self._task.id)

    def _request(self, op: str, id: str, arguments: dict[str, Any], wait: float) -> dict[str, Any] | None:
        openings = self.openings
        try:
            self._place_attachments()
            return _unless_setup_failed(self.remote.send(op, id, arguments, wait=wait).result)
        except Refusal as refusal:
            if refusal.code != NO_WORKSPACE:
                raise
        if op == "run" and id in self.remote.client.unconfirmed:
            # The command may have had effects outside the workspace, so only the model can decide to repeat it.
            # The files are restored once that is stored. If they were now, a next Worker would find them and run it.
            self._is_lost = True
            raise Refusal("environment", "it was interrupted when its executor was lost")
        self._open(openings)
        self._place_attachments()
        return _unless_setup_failed(self.remote.send(op, id, arguments, wait=wait).result)

    def _place_attachments(self) -> None:
        """Copy attachments into the workspace: once per lease, and again after new ones or a reopening."""
        state = self.openings, self._state.files.attachments
        task = self._task
        if self._placed == state or not (task.origin_id or task.root_id or self._state.files.attachments):
            return
        owners = {task.id, task.root_id or task.id}
        for sent in list(Artifact.objects.filter(task__in=owners, kind=Artifact.Kind.ATTACHMENT)):
            with sent.file.open("rb") as file:
                arguments = {"path": sent.name, "content": base64.b64encode(file.read()).decode()}
            try:
                _unless_setup_failed(self.remote.ask("place", arguments))
            except Refusal as refusal:
                if refusal.code == NO_WORKSPACE:
                    raise
                logger.warning("%s could not be given to %s: %s", sent, self._task, refusal)
        self._placed = state

    def _open(self, openings: int, *, is_deliberate: bool = False) -> None:
        with self.checkpoints.lock:
            if self.openings > openings:
                return  # A parallel call has opened it already.
            if self._task.files_in_place:
                self._active.update(files_in_place=False)
            self.remote.check_out(WORK, self.checkpoints.tree, self.checkpoints.packs(), head=self.checkpoints.head)
            had_work = self._task.opened and self._state.files.last_write > self._state.files.base_step
            restored = self._task.restored or (had_work and not is_deliberate)
            self._active.update(opened=True, files_in_place=True, restored=restored)
            self.openings += 1


def _unless_setup_failed(result: dict[str, Any] | None) -> dict[str, Any] | None:
    if result and "setup" in result:
        failed = Ending.read(result["setup"])
        how = failed.stopped or f"exit code {failed.exit_code}"
        raise NeedsHuman(f"{SETUP_FAILED.capitalize()} ({how}): {' '.join(failed.output[-600:].split())}")
    return result
