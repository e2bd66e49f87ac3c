"""An executor's network policy: what each sandbox may connect to, and which hosts were blocked."""

import itertools
import threading
from collections.abc import Sequence
from dataclasses import dataclass, field

from ..protocol import Spec
from . import connections
from .destinations import NOT_A_REGISTRY, PRIVATE, AccessRules
from .mirrors import Mirrors

# The cause reported when `setup` is blocked from a host that is not a registry.
CHANGED_FILES = "changed_files"
# Causes that only a Machine's owner can remove.
OWNER_FORBIDS = "owner_forbids"
OWNER_MUST_ALLOW = "owner_must_allow"

_MAX_BLOCKED_HOSTS = 20


@dataclass(frozen=True)
class Policy:
    connect: connections.Connect = connections.connect
    reserved_ports: Sequence[int] = ()
    mirrors: Mirrors = field(default_factory=Mirrors)

    def rules(self, spec: Spec) -> AccessRules:
        return AccessRules(spec.network, [*spec.hosts, *self.mirrors.hosts], (), self.reserved_ports)

    def explain(self, cause: str, *, in_setup: bool) -> str:
        return CHANGED_FILES if in_setup and cause == NOT_A_REGISTRY else cause


@dataclass(frozen=True)
class MachinePolicy(Policy):
    """A Machine's policy. The server cannot allow access to the owner's loopback or private network."""

    network: bool = True
    hosts: Sequence[str] = ()

    def rules(self, spec: Spec) -> AccessRules:
        return AccessRules(self.network and spec.network, [*self.hosts, *self.mirrors.hosts], spec.hosts)

    def explain(self, cause: str, *, in_setup: bool) -> str:
        if not self.network:
            return OWNER_FORBIDS
        return OWNER_MUST_ALLOW if cause == PRIVATE else super().explain(cause, in_setup=in_setup)


class BlockedHosts:
    """The hosts that were most recently blocked for a workspace's sandboxes."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._numbers = itertools.count(1)
        self._latest: dict[tuple[str, str], int] = {}
        # A command reports all entries after this number, including those of background processes before it began.
        self.reported = 0

    def add(self, host: str, cause: str) -> None:
        with self._lock:
            self._latest[host, cause] = next(self._numbers)
            if len(self._latest) > _MAX_BLOCKED_HOSTS:
                del self._latest[min(self._latest, key=self._latest.__getitem__)]

    def report(self, since: int) -> list[dict[str, str]]:
        with self._lock:
            self.reported = next(self._numbers)
            return [{"host": host, "cause": cause} for (host, cause), number in self._latest.items() if number > since]
