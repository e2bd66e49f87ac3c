"""An executor's side of the network: what each sandbox may reach, and a record of what it was refused."""

import itertools
import threading
from collections.abc import Sequence
from dataclasses import dataclass, field

from ..protocol import Spec
from . import connecting
from .destinations import NOT_A_REGISTRY, PRIVATE, Destination, Reach
from .mirrors import Mirrors

# Why `setup` is refused a host that is no registry.
CHANGED_FILES = "changed_files"
# Causes that only a Machine's owner can lift.
OWNER_FORBIDS = "owner_forbids"
OWNER_MUST_ALLOW = "owner_must_allow"

_MOST_REFUSALS = 20


@dataclass(frozen=True)
class Policy:
    connect: connecting.Connect = connecting.connect
    reserved_ports: Sequence[int] = ()
    mirrors: Mirrors = field(default_factory=Mirrors)

    def reach(self, spec: Spec) -> Reach:
        return Reach(spec.network, [*spec.hosts, *self.mirrors.hosts], (), self.reserved_ports)

    def explain(self, cause: str, *, in_setup: bool) -> str:
        return CHANGED_FILES if in_setup and cause == NOT_A_REGISTRY else cause


@dataclass(frozen=True)
class OwnersPolicy(Policy):
    """On a Machine, the server cannot open its owner's loopback or private network."""

    network: bool = True
    hosts: Sequence[str] = ()

    def reach(self, spec: Spec) -> Reach:
        return Reach(self.network and spec.network, [*self.hosts, *self.mirrors.hosts], spec.hosts)

    def explain(self, cause: str, *, in_setup: bool) -> str:
        if not self.network:
            return OWNER_FORBIDS
        return OWNER_MUST_ALLOW if cause == PRIVATE else super().explain(cause, in_setup=in_setup)


class Refusals:
    """The latest hosts that a workspace's sandboxes were refused."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._numbers = itertools.count(1)
        self._latest: dict[tuple[str, str], int] = {}
        # A command tells of all since this number, so also of what a background process met before it began.
        self.told = 0

    def add(self, to: Destination, cause: str) -> None:
        with self._lock:
            self._latest[str(to), cause] = next(self._numbers)
            if len(self._latest) > _MOST_REFUSALS:
                del self._latest[min(self._latest, key=self._latest.__getitem__)]

    def tell(self, since: int) -> list[dict[str, str]]:
        with self._lock:
            self.told = next(self._numbers)
            return [{"host": host, "cause": cause} for (host, cause), number in self._latest.items() if number > since]
