"""Run `setup` and checks in fresh copies of a tree, beside the workspace in which the Task works."""

import base64
from collections.abc import Iterator
from typing import Any

from tasks.actions.execution.commands import Ending
from tasks.models import Task
from workers.executor.protocol import CHECK, SETUP_FAILED
from workers.workspace.lifecycle import Workspace
from workers.workspace.remote import new_id


class CheckCopies:
    def __init__(self, task: Task, work: Workspace) -> None:
        self._task, self._work, self._remote = task, work, work.remote
        # The tree that `settle` left untouched in the checks' copy, the workspace's opening then, and how `setup` went.
        self._settled: tuple[str, int, dict[str, Any]] | None = None

    def settle(self, tree: str) -> str:
        """Run `setup` for the checks' copy. Return the tree with what it changed, such as an updated lock file."""
        if not self._task.setup_command:
            return tree
        self._work.call("touch", new_id())
        self._settled = None
        self._remote.check_out(CHECK, tree)
        result = self._remote.ask("settle", {}, workspace=CHECK)
        if "setup" in result:
            self._work.call(
                "settle", new_id()
            )  # If `setup` fails without the Task's change too, a person must mend it.
        if not result.get("changed"):
            self._settled = tree, self._work.openings, result
            return tree
        answer = self._remote.send("snapshot", new_id(), {"since": tree, "since_head": None}, workspace=CHECK)
        assert answer.result
        if answer.result["changed"]:
            with self._work.replacing_files():
                self._work.checkpoints.add(answer.result["tree"], answer.payload)
        return str(answer.result["tree"])

    def run(
        self, tree: str, commands: list[str], timeout: float, pack: bytes = b"", workspace: str = CHECK, id: str = ""
    ) -> Iterator[tuple[Ending, str]]:
        """Run commands in a fresh sandbox, on a copy of `tree`, and yield how each ended, with its whole output.

        `pack` has the tree's objects that are in no checkpoint. A later lease rejoins the run by its `id`.
        """
        id, result = id or new_id(), {}
        settled = None
        if workspace == CHECK:  # The base's checks run on a thread of their own, which must not restore the files.
            self._work.call("touch", new_id())
            settled, self._settled = self._settled, None
        if settled and settled[:2] == (tree, self._work.openings):
            result = settled[2]
        else:
            self._remote.check_out(workspace, tree, [pack] if pack else [], id=f"{id}-open")
        for number, command in enumerate(commands):
            if number and "setup" not in result:
                self._remote.ask("reset", {}, workspace=workspace, id=f"{id}-reset-{number}")
            if "setup" not in result:
                arguments = {"command": command, "timeout": timeout}
                result = self._remote.ask("run", arguments, workspace=workspace, id=f"{id}-{number}")
            if "setup" in result:
                yield Ending(output=result["setup"]["output"], stopped=SETUP_FAILED), ""
            else:
                whole = base64.b64decode(result.get("whole", "")).decode(errors="replace")
                yield Ending.read(result), whole or result["output"]
        self._remote.ask("stop", {}, workspace=workspace)
