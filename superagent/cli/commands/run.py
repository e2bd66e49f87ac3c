"""`superagent run`: one Task, from its goal to its result."""

import signal
import sys
import uuid

import click

from superagent.cli import client as clients
from superagent.cli.client import Client, Failure, Json, task_route
from superagent.cli.toolchain import capture
from superagent.cli.toolchain.checkout import Checkout, is_url
from superagent.cli.ui import model_info
from superagent.cli.ui.live_view import Follower
from superagent.cli.ui.screen import Screen
from tasks import limits
from tasks.errors import Invalid

INTERRUPTED = 130


@click.command()
@click.argument("goal")
@click.option("--repo", metavar="PATH", help="A git repository or URL. Without one, the workspace starts empty.")
@click.option("--project", metavar="NAME", help="The Project, whose repository, setup and checks then apply.")
@click.option("--role", metavar="NAME", help="The Role.  [default: coder]")
@click.option("--workflow", metavar="NAME", help="Run this workflow for the goal.")
@click.option("--setup", metavar="CMD", help="A command that prepares the workspace.")
@click.option("--check", "checks", metavar="CMD", multiple=True, help="A command that must pass. Give it for each.")
@click.option("--pr", "pull_request", is_flag=True, help="Open the change as a pull request, and print its URL.")
@click.option("--machine", metavar="NAME", help="Run its commands on this Machine.")
@click.option("--no-sandbox", is_flag=True, help="Run the model's commands as you, with nothing to hold them in.")
@click.option("--json", "as_json", is_flag=True, help="Print the Task as JSON, and nothing else, on stdout.")
def run(
    goal: str,
    repo: str | None,
    project: str | None,
    role: str | None,
    workflow: str | None,
    setup: str | None,
    checks: tuple[str, ...],
    pull_request: bool,
    machine: str | None,
    no_sandbox: bool,
    as_json: bool,
) -> None:
    """Run one Task, and watch it. Ctrl-C cancels it.

    It uses the running stack, or starts one for the run. The exit code is 0 only if the Task succeeded or opened
    its pull request.
    """
    try:
        request: Json = {
            "goal": limits.accept(goal, "goal", limits.GOAL_CHARACTERS),
            "checks": [limits.accept(check, "check", limits.COMMAND_CHARACTERS) for check in checks],
            "project": project,
            "role": role,
            "workflow": workflow,
            "setup": setup,
            "pull_request": pull_request,
            "machine": machine,
            "no_sandbox": no_sandbox,
            "idempotency_key": uuid.uuid4().hex,
        }
    except Invalid as error:
        raise Failure(str(error)) from None
    if repo == "":
        raise Failure("--repo is empty: name a repository, or leave the option out.")
    remote = clients.remote()
    is_here = remote is None or remote.on_this_machine
    checkout = Checkout.open(repo) if repo and is_here and not is_url(repo) else None
    request["repo"] = str(checkout.path) if checkout else repo

    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with clients.connect_or_start(remote, sandbox=not no_sandbox) as client:
        if client.owns_stack and not machine:
            checkout = add_toolchain(client, request, checkout)
        if checkout:
            Screen(stderr=True).say(checkout.introduction(), "dim")
        exit_code = _see_through(client, request, as_json)
    sys.exit(exit_code)


def add_toolchain(client: Client, request: Json, checkout: Checkout | None) -> Checkout | None:
    """Complete the request, and return the checkout that it starts from, which may be its Project's."""
    name = (request["project"] or "default").lower()
    project: Json = next((row for row in client.get("configuration/")["projects"] if row["name"].lower() == name), {})
    if not request["repo"] and project.get("repo", "").startswith("/"):
        checkout = Checkout.open(project["repo"])
        request["repo"] = str(checkout.path)
    request["toolchain"] = capture.record(checkout, has_setup=bool(request["setup"] or project.get("setup")))
    return checkout


def _see_through(client: Client, request: Json, as_json: bool) -> int:
    try:
        task = client.post("tasks/", request, repeatable=True)
        Screen(stderr=True).say(f"Task {task['id']}: {client.url}/admin/tasks/task/{task['id']}/", "dim", wrap=False)
        model_info.introduce(client, task["role"])
        follower = Follower(client, task["id"])
        task = follower.follow()
    except KeyboardInterrupt:
        task = _cancel(client, request)
        return 0 if Follower(client, task["id"]).conclude(task, as_json=as_json) else INTERRUPTED
    return 0 if follower.conclude(task, as_json=as_json) else 1


def _cancel(client: Client, request: Json) -> Json:
    client.patience = 10
    # The key finds the Task even if Ctrl-C came before the answer that named it.
    task_id = client.post("tasks/", request, repeatable=True)["id"]
    try:
        return client.post(task_route(task_id, "cancel"), repeatable=True)
    except Failure:
        if (task := client.get(task_route(task_id)))["ended_at"]:
            return task
        raise
