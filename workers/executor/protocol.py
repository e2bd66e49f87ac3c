"""What Workers and the executor say to each other: one line of JSON, then any raw bytes."""

import json
from dataclasses import dataclass, field, fields
from typing import Any, Final, Literal

# Raised only for a change that an older executor cannot ignore. A new key of a request or a Spec is not one.
VERSION = 2
CHUNK_BYTES = 8 * 1024 * 1024
# Names, percent-encoded, the executor that a request is for. A new pod may be given the address of one that is gone.
ADDRESSEE = "Superagent-Executor"

# A Task works in one workspace, and is checked in another that is made afresh from a tree.
WORK = "work"
CHECK = "check"

# Refusals that the Worker acts on. Any other code is the class of an error that the model is told of.
OLD_FENCE = "old_fence"
NO_WORKSPACE = "no_workspace"
CANNOT_SERVE = "cannot_serve"
TAKEN = "taken"

# As a Role says it: nothing, the package registries and the Project's hosts, or the public internet too.
Network = bool | Literal["packages"]
PACKAGES: Final = "packages"


class Refusal(Exception):
    def __init__(self, code: str, message: str) -> None:
        super().__init__(message)
        self.code = code


@dataclass(frozen=True)
class Spec:
    """How a Task's commands are run. It comes with each request, so a change of configuration applies at once."""

    sandboxed: bool = True
    network: Network = False
    hosts: list[str] = field(default_factory=list)
    base: str = ""
    mount: str = "/workspace"
    path: list[str] = field(default_factory=list)
    lend: list[str] = field(default_factory=list)
    imports: list[str] = field(default_factory=list)
    env: dict[str, str] = field(default_factory=dict)
    services: list[dict[str, str]] = field(default_factory=list)
    memory_mb: int = 4096
    processes: int = 512
    token_shapes: str = ""  # A regular expression for what commands' output must not show.

    @classmethod
    def read(cls, sent: dict[str, Any]) -> "Spec":
        return cls(**{each.name: sent[each.name] for each in fields(cls) if each.name in sent})


def pack(message: dict[str, Any], payload: bytes = b"") -> bytes:
    return json.dumps(message).encode() + b"\n" + payload


def unpack(body: bytes) -> tuple[dict[str, Any], bytes]:
    line, _, payload = body.partition(b"\n")
    return json.loads(line), payload
