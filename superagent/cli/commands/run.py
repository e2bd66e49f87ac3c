"""`superagent run`: starts one Task, and follows it to its result."""

import signal
import sys
import uuid
from typing import Any

import click

from superagent.cli import client as clients
from superagent.cli.client import Client, Failure, Json, task_route
from superagent.cli.toolchain import capture
from superagent.cli.toolchain.checkout import Checkout, is_url
from superagent.cli.ui import model_info
from superagent.cli.ui.live_view import Follower
from superagent.cli.ui.screen import Screen
from tasks import limits

INTERRUPTED = 130


@click.command()
@click.argument("goal")
@click.option("--repo", metavar="PATH", help="A git repository or URL. Without one, the workspace starts empty.")
@click.option("--project", metavar="NAME", help="The Project, whose repository, setup and checks then apply.")
@click.option("--role", metavar="NAME", help="The Role.  [default: coder]")
@click.option("--workflow", metavar="NAME", help="Run this workflow for the goal.")
@click.option("--setup", metavar="CMD", help="A command that prepares the workspace.")
@click.option("--check", "checks", metavar="CMD", multiple=True, help="A command that must pass. Can be repeated.")
@click.option("--pr", "pull_request", is_flag=True, help="Open the change as a pull request, and print its URL.")
@click.option("--machine", metavar="NAME", help="Run its commands on this Machine.")
@click.option("--no-sandbox", is_flag=True, help="Run the model's commands with your own rights, in no sandbox.")
@click.option("--json", "as_json", is_flag=True, help="Print the Task as JSON, and nothing else, on stdout.")
def run(goal: str, checks: tuple[str, ...], repo: str | None, as_json: bool, **options: Any) -> None:
    """Run one Task, and watch it. Ctrl-C cancels it.

    It uses the running stack, or starts one for the run. The exit code is 0 only if the Task succeeded or opened
    its pull request.
    """
    request: Json = {
        "goal": limits.accept(goal, "goal", limits.GOAL_CHARACTERS),
        "checks": [limits.accept(check, "check", limits.COMMAND_CHARACTERS) for check in checks],
        "idempotency_key": uuid.uuid4().hex,
        **options,
    }
    if repo == "":
        raise Failure("--repo is empty: name a repository, or leave the option out.")
    remote = clients.remote()
    is_here = remote is None or remote.on_this_machine
    checkout = Checkout.open(repo) if repo and is_here and not is_url(repo) else None
    request["repo"] = str(checkout.path) if checkout else repo

    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with clients.connect_or_start(require_sandbox=not options["no_sandbox"]) as client:
        if client.owns_stack and not options["machine"]:
            checkout = capture.add_toolchain(client, request, checkout)
        if checkout:
            Screen(stderr=True).print(checkout.describe_start(), "dim")
        exit_code = _start_and_follow(client, request, as_json)
    sys.exit(exit_code)


def _start_and_follow(client: Client, request: Json, as_json: bool) -> int:
    try:
        task = client.post("tasks/", request, idempotent=True)
        Screen(stderr=True).print(f"Task {task['id']}: {client.url}/admin/tasks/task/{task['id']}/", "dim", wrap=False)
        model_info.show_model(client, task["role"])
        follower = Follower(client, task["id"])
        task = follower.follow()
    except KeyboardInterrupt:
        task = _cancel(client, request)
        return 0 if Follower(client, task["id"]).conclude(task, as_json=as_json) else INTERRUPTED
    return 0 if follower.conclude(task, as_json=as_json) else 1


def _cancel(client: Client, request: Json) -> Json:
    client.retry_seconds = 10
    # Repeat the request: its idempotency key finds the Task even if Ctrl-C came before the response.
    task_id = client.post("tasks/", request, idempotent=True)["id"]
    try:
        return client.post(task_route(task_id, "cancel"), idempotent=True)
    except Failure:
        if (task := client.get(task_route(task_id)))["ended_at"]:
            return task
        raise
