"""The protocol between Workers and the executor. A message is one line of JSON, followed by any raw bytes."""

import json
from dataclasses import dataclass, field, fields
from typing import Any, Final, Literal

# Increase it only for a change that an older executor cannot ignore. It can ignore new keys of a request or a Spec.
VERSION = 3
CHUNK_BYTES = 8 * 1024 * 1024
# This header has the target executor's name, percent-encoded, because a new pod may reuse a deleted pod's address.
ADDRESSEE = "Superagent-Executor"

# A Task has a workspace to work in. Its checks get others, each rebuilt from a git tree: for its change and its base.
WORK = "work"
CHECK = "check"
BASE = "base"

# Why a command was not run.
SETUP_FAILED = "the setup command failed"
# The name of a Task that only prepares an environment begins with this.
WARMING = "warming-"

# Refusal codes that the Worker handles. Any other code is an error class, and the error is shown to the model.
OLD_FENCE = "old_fence"
NO_WORKSPACE = "no_workspace"
NO_HISTORY = "no_history"
CANNOT_SERVE = "cannot_serve"
TAKEN = "taken"

# A Role's network access. False: none. "packages": registries and the Project's hosts. True: the public internet too.
Network = bool | Literal["packages"]
PACKAGES: Final = "packages"


class Refusal(Exception):
    """The executor did not carry out a request. `code` says why."""

    def __init__(self, code: str, message: str) -> None:
        super().__init__(message)
        self.code = code


@dataclass(frozen=True)
class Spec:
    """How a Task's commands are run. It comes with each request, so a change of configuration applies at once."""

    sandboxed: bool = True
    network: Network = False
    hosts: list[str] = field(default_factory=list)
    # The Project and a hash of the repository's address. They choose the mirror and the prepared environments.
    project: str = ""
    repository: str = ""
    base: str = ""
    branch: str = "work"
    setup: str = ""
    mount: str = "/workspace"
    path: list[str] = field(default_factory=list)
    lend: list[str] = field(default_factory=list)
    imports: list[str] = field(default_factory=list)
    env: dict[str, str] = field(default_factory=dict)
    services: list[dict[str, str]] = field(default_factory=list)
    memory_mb: int = 4096
    processes: int = 512
    token_shapes: str = ""  # A regular expression for the tokens to redact from commands' output.

    @classmethod
    def read(cls, sent: dict[str, Any]) -> "Spec":
        return cls(**{each.name: sent[each.name] for each in fields(cls) if each.name in sent})


def request(
    task: str,
    fence: int,
    spec: Spec,
    op: str,
    id: str,
    arguments: dict[str, Any],
    *,
    workspace: str = WORK,
    wait: float,
) -> dict[str, Any]:
    """Build a request. The executor holds its answer back for up to `wait` seconds while the work goes on."""
    about = {"version": VERSION, "task": task, "fence": fence, "spec": vars(spec), "workspace": workspace}
    return about | {"op": op, "id": id, "arguments": arguments, "wait": wait}


def pack(message: dict[str, Any], payload: bytes = b"") -> bytes:
    return json.dumps(message).encode() + b"\n" + payload


def unpack(body: bytes) -> tuple[dict[str, Any], bytes]:
    line, _, payload = body.partition(b"\n")
    return json.loads(line), payload
