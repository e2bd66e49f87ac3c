"""The requests that Workers' tools send to a Task's sandbox, by name. The executor passes them on."""

from collections.abc import Callable
from typing import Any

from . import files, search, shell

Operation = Callable[..., dict[str, Any]]

# These are safe to repeat.
REPEATABLE: dict[str, Operation] = {
    "read": files.read,
    "find": search.find,
    "matches": search.matches,
    "resolve": files.resolve,
    "output": shell.output,
    "interrupt": shell.interrupt,
}
# These run once for each request id.
ONCE: dict[str, Operation] = {"place": files.place, "write": files.write, "edit": files.edit}
