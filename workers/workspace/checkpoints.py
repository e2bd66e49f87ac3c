"""A Task's chain of checkpoints, from which an executor with an empty disk can rebuild its files."""

import threading
from collections.abc import Callable, Iterator
from functools import cached_property
from typing import Any

from tasks.actions.execution import artifacts
from tasks.models import Checkpoint
from workers.leases import ActiveLease
from workers.run_state import RunState
from workers.workspace.executor_client import Answer


class Checkpoints:
    def __init__(self, active: ActiveLease, state: RunState, snapshot: Callable[[dict[str, Any]], Answer]) -> None:
        self._active, self._state, self._snapshot = active, state, snapshot
        # Each pack builds on the one before, so only one is made at a time, and none during a restore.
        self.lock = threading.RLock()
        self._saved_step, self._is_marked_behind = active.task.saved_step, False
        # The files that the Task has made and git ignores, as of the latest snapshot that asked.
        self.ignored: list[str] = []
        self.in_submodules: list[str] = []

    @cached_property
    def _chain(self) -> list[Checkpoint]:
        since_base = self._active.task.checkpoints.filter(step__gte=self._state.files.base_step)
        return list(since_base.order_by("id")) if self._state.files.last_write else []

    def start_chain(self, tree: str, pack: bytes, head: str = "") -> None:
        """Begin the chain of a new base."""
        step = self._saved_step = self._state.last_step
        is_base = tree == self._state.files.base_tree and not head
        self._chain = [] if is_base else [artifacts.add_checkpoint(self._active.lease, step, tree, pack, head)]

    def add(self, tree: str, pack: bytes) -> None:
        """Add a checkpoint of files that were made elsewhere. The caller stores its Step next."""
        step = self._saved_step = self._state.last_step + 1
        self._chain.append(artifacts.add_checkpoint(self._active.lease, step, tree, pack, self.head))

    def go_back_to(self, tree: str) -> None:
        """Make an earlier tree the latest. The chain already has its objects, so this checkpoint needs no pack."""
        if tree != self.tree:
            head = next((each.head for each in reversed(self._chain) if each.tree == tree), "")
            self._chain.append(artifacts.add_checkpoint(self._active.lease, self._state.last_step, tree, b"", head))
        self._saved_step, self._is_marked_behind = self._state.last_step, False

    @property
    def tree(self) -> str:
        with self.lock:
            return self._chain[-1].tree if self._chain else self._state.files.base_tree

    @property
    def head(self) -> str:
        """The commit at the Task's own HEAD, or "" if that is still its base."""
        with self.lock:
            return self._chain[-1].head if self._chain else ""

    @property
    def may_be_behind(self) -> bool:
        return self._is_marked_behind or self._state.files.last_write > self._saved_step

    def mark_behind(self) -> None:
        """Count the files as changed since the latest checkpoint, even if that was taken at this Step."""
        self._state.files.last_write, self._is_marked_behind = self._state.last_step, True

    def packs(self) -> Iterator[bytes]:
        with self.lock:
            return map(_read, [checkpoint for checkpoint in self._chain if checkpoint.size])

    def catch_up(self) -> None:
        with self.lock:
            if self._chain:
                self._saved_step = max(self._saved_step, self._chain[-1].step)
            if self.may_be_behind:
                self.take()

    def record_progress(self) -> None:
        """Tell later leases what is saved. A snapshot with no change adds no row, and the files may be gone then."""
        if (step := self._saved_step) > self._active.task.saved_step:
            self._active.update(saved_step=step)

    def take(self, *, name_ignored: bool = False) -> str:
        """Store what has changed, and return the tree."""
        with self.lock:
            step = self._state.last_step
            answer = self._snapshot({"since": self.tree, "since_head": self.head, "name_ignored": name_ignored})
            if answer.result and name_ignored:
                self.ignored = answer.result["ignored"]
                self.in_submodules = answer.result.get("in_submodules", [])
            if answer.result and answer.result["changed"]:
                tree, head = answer.result["tree"], answer.result["head"]
                self._chain.append(artifacts.add_checkpoint(self._active.lease, step, tree, answer.payload, head))
            self._saved_step, self._is_marked_behind = step, False
            return self.tree


def _read(checkpoint: Checkpoint) -> bytes:
    with checkpoint.pack.open("rb") as file:
        return bytes(file.read())
