"""Proves the setup and checks that `init` proposes, by running them in a sandbox as a Task with no model."""

import re
import uuid
from enum import Enum

from superagent.cli.client import Client, Failure, Json, task_route
from superagent.cli.ui.live_view import Follower
from superagent.cli.ui.screen import Screen
from superagent.step_display import passed

_LINES = 40
# How runners say that they never reached a test. A shell's own exit codes for that are 126 and 127.
_COULD_NOT_RUN = re.compile(
    r"No module named pytest|\] Error 12[67]$|No rule to make target"
    r"|^(\S*sh|/usr/bin/env): .*(not found|No such file.*)$"
    r"|Could not resolve dependencies|JAVA_HOME .*not defined|rustup could not choose",
    re.MULTILINE,
)


class Verdict(Enum):
    PASSED = "passed"
    # Setup works and each check runs, but one finds a fault in the repository.
    RED = "red"
    BROKEN = "broken"


def run(client: Client, request: Json) -> Verdict:
    """Run a request's setup and checks, and show their progress and what failed."""
    screen = Screen(stderr=True)
    request |= {"goal": "Try the setup and checks that `superagent init` proposes.", "checks_only": True}
    request |= {"checks": request["checks"] or ["true"], "idempotency_key": uuid.uuid4().hex}
    task = client.post("tasks/", request, idempotent=True)
    screen.print(f"Trying them in a sandbox, with no model, as Task {task['id']}.", "dim")
    try:
        task = Follower(client, task["id"]).follow()
    finally:
        if not task["ended_at"]:
            client.retry_seconds = 10
            client.post(task_route(task["id"], "cancel"), idempotent=True)
    if task["status"] == "succeeded":
        return Verdict.PASSED
    if task["status"] == "cancelled":
        raise Failure(f"The trial was stopped: {task['reason']}")
    failed = [check for check in (task["evidence"] or {}).get("checks", ()) if not passed(check["after"])]
    broken = next((check for check in failed if _could_not_run(check["command"], check["after"])), None)
    if failed and not broken:
        return Verdict.RED
    screen.print()
    if not broken:
        screen.print(task["reason"], "red", lead="✗ ")
    else:
        why = broken["after"]["stopped"] or "it did not get as far as a test"
        screen.print(f"`{broken['command']}` could not run: {why}.", "red", lead="✗ ")
        screen.tail(broken["after"]["output"], _LINES)
    for refused in task["refused_hosts"]:
        screen.print(f"{refused['host']}. {refused['remedy']}", "yellow", lead="Refused: ")
    return Verdict.BROKEN


def _could_not_run(command: str, ending: Json) -> bool:
    if ending["stopped"] or ending["exit_code"] in (126, 127):
        return True
    if " -m pytest" in command and ending["exit_code"] != 1:  # It could not import the tests, or found none.
        return True
    return bool(_COULD_NOT_RUN.search("\n".join(ending["output"].strip().splitlines()[-15:])))
