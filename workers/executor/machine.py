"""The executor on a person's own computer. The owner's limits override the server's, and Tasks' files are kept."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from .egress.policy import MachinePolicy
from .protocol import WORK, Spec
from .service import Executor
from .workspace import Confinement, empty

FOLDER = "superagent-tasks"


@dataclass(frozen=True)
class Limits:
    sandboxed: bool
    network: bool
    hosts: Sequence[str]
    lend: Sequence[Path]
    memory_mb: int
    processes: int


class Machine(Executor):
    def __init__(self, root: Path, bwrap: str | None, limits: Limits) -> None:
        self._limits = limits
        self._lent = [str(folder.resolve()) for folder in limits.lend]
        super().__init__(root / FOLDER, bwrap, (), MachinePolicy(network=limits.network, hosts=limits.hosts))

    def _set_up_confinement(self, bwrap: str | None, hidden: Sequence[Path]) -> tuple[str, Confinement]:
        return super()._set_up_confinement(bwrap, hidden) if self._limits.sandboxed else ("", None)

    def _restrict(self, spec: Spec) -> Spec:
        """Apply the owner's limits. The server cannot choose paths on this computer or turn the sandbox off."""
        limits = self._limits
        shown = self._lent if limits.sandboxed else ["/"]
        path = [each for each in os.get_exec_path() if any(map(Path(each).is_relative_to, shown))]
        return replace(
            spec,
            sandboxed=limits.sandboxed,
            mount=Spec.mount,
            lend=self._lent,
            path=path,
            imports=[],
            memory_mb=min(spec.memory_mb, limits.memory_mb),
            processes=min(spec.processes, limits.processes),
        )

    def _clear(self, folder: Path) -> None:
        if (folder / WORK).is_dir():
            empty(folder / WORK, keep="files")
        if folder.is_dir():
            empty(folder, keep=WORK)
