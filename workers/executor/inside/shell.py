"""Shell commands, with the Project's services running beside them and the sandbox's limits watched."""

import binascii
import os
import threading
import time
from functools import cache

from . import children, sandbox, tokens
from .children import Child
from .failures import Failure

READY_SECONDS = 60
HEAD_START_SECONDS = 3

_SHELL = "/bin/bash" if os.access("/bin/bash", os.X_OK) else "/bin/sh"
_starting = threading.Lock()
_services_up = threading.Event()
_unreported: list[str] = []


def run(
    command: str,
    timeout: float,
    env: dict[str, str],
    services: list[dict[str, str]],
    memory_mb: int,
    processes: int,
    shapes: str,
    programs: str,
) -> dict[str, object]:
    with _starting:
        _watch(memory_mb, processes)
        if not _services_up.is_set():
            for service in services:
                _start_service(service["command"], service["ready"], env)
            _services_up.set()
    earlier = "".join(f"[Background processes were killed: {_unreported.pop()}.]\n" for _ in list(_unreported))
    child = _shell(command, env)
    ending = child.finish(timeout)
    output, whole = tokens.hide(child.kept(), shapes, programs) if shapes else child.kept()
    # In base64, whose size is known where that of escaped JSON is not.
    encoded = binascii.b2a_base64(whole).decode() if whole else ""
    return {**ending, "output": earlier + output.decode(errors="replace"), "whole": encoded}


def _shell(command: str, env: dict[str, str]) -> Child:
    return Child([_SHELL, "-c", command], env)


def _start_service(command: str, ready: str, env: dict[str, str]) -> None:
    """A service may stay in the foreground, or return once it has put itself in the background."""
    service = _shell(command, env)
    deadline = children.clock() + READY_SECONDS
    while not (service.wait(0 if ready else HEAD_START_SECONDS) and service.exit_code) and children.clock() < deadline:
        if not ready or _shell(ready, env).finish(READY_SECONDS)["exit_code"] == 0:
            return
        time.sleep(0.1)
    what = f"exited with code {service.exit_code}" if service.exit_code else f"was not ready in {READY_SECONDS} s"
    children.kill_all()
    raise Failure("environment", f"the Project's service `{command}` {what}:\n{service.output()[-2000:]}")


@cache
def _watch(memory_mb: int, processes: int) -> None:
    def watch() -> None:
        while children.any_alive.wait():
            time.sleep(0.2)
            if why := sandbox.excess(memory_mb, processes):
                _services_up.clear()
                if not children.kill_all(why):
                    _unreported[:] = [why]

    sandbox.cap_processes(processes)
    if sandbox.ENCLOSED:
        threading.Thread(target=watch, daemon=True).start()
