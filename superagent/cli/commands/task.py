"""`superagent task`: lists, shows and steers Tasks."""

import sys
import time

import click

from superagent.cli import downloads, ids
from superagent.cli.client import Failure, connect, task_route
from superagent.cli.text import one_line
from superagent.cli.ui import diffs, outcome, output
from superagent.cli.ui.live_view import Follower
from superagent.cli.ui.screen import Screen
from superagent.step_display import Narrator, count
from tasks.states import Status

COLUMNS: output.Columns = {
    "ID": lambda row: row["id"],
    "STATUS": lambda row: row["status"],
    "NOW": outcome.short_status,
    "PROJECT": lambda row: row["project"],
    "CREATED": output.created,
    "GOAL": lambda row: ("(speculative) " if row["speculative"] else "") + row["goal"],
}

_TAKE_OVER_SECONDS = 120

_id = click.argument("task_id", metavar="ID", type=ids.TASK)


@click.group()
def task() -> None:
    """List, show and steer Tasks."""


@task.command("list")
@click.option("--status", type=click.Choice([status.value for status in Status], case_sensitive=False))
@output.project_option
@output.limit_option
@output.json_option
def list_(status: str | None, project: str | None, limit: int, as_json: bool) -> None:
    """List Tasks, newest first."""
    empty = "There are no such Tasks." if status or project else "There are no Tasks yet."
    query = {"status": status, "project": project}
    output.print_list("tasks/", query, COLUMNS, limit=limit, as_json=as_json, empty=empty)


@task.command()
@_id
@output.json_option
def show(task_id: str, as_json: bool) -> None:
    """Show a Task: its goal, its Steps so far and its result."""
    client = connect()
    found = client.get(task_route(task_id))
    if as_json:
        output.print_json(found)
        return
    screen, narrator = Screen(), Narrator()
    screen.print(found["goal"].strip(), "bold", lead="Goal: ")
    screen.print()
    for step in client.each(task_route(task_id, "steps")):
        for line in narrator.tell(step["kind"], step["data"]):
            screen.tell(line)
    if found["setup_output"] and not found["ended_at"]:
        screen.print("Setup is running:", "dim", lead="· ")
        screen.tail(found["setup_output"], 20)
    screen.print()
    outcome.show(screen, found)
    outcome.show_pull_request(screen, found)
    results = downloads.results(client, task_id)
    files = [each for each in results if each["kind"] != "archive"] or results
    screen.print()
    if files and not found["branch"]:
        screen.print(f"`superagent task watch {found['id']}` saves its {count(len(files), 'file')}:", wrap=False)
        screen.head("\n".join(one_line(file["name"]) for file in files), 20, indent=2)
    screen.print(outcome.usage(client, found), "dim")
    if advice := outcome.next_step(found):
        screen.print()
        screen.print(found["reason"], "bold")
        screen.print(advice, wrap=False)


@task.command()
@_id
@click.option("--stat", is_flag=True, help="Print only how much each file changed.")
def diff(task_id: str, stat: bool) -> None:
    """Print what a Task has changed, also while it runs or after it failed. `git apply` accepts the output."""
    if not (patch := connect().diff(task_id)):
        click.echo(f"Task {task_id} has no saved change.", err=True)
    elif stat:
        Screen().print("\n".join(diffs.stat(patch)), wrap=False)
    else:
        diffs.show_patch(patch)


@task.command()
@_id
@output.json_option
def watch(task_id: str, as_json: bool) -> None:
    """Follow a Task to its end as `run` does, and save its files. Ctrl-C leaves it running."""
    client = connect()
    follower = Follower(client, client.get(task_route(task_id))["id"])
    sys.exit(0 if follower.conclude(follower.follow(), as_json=as_json) else 1)


@task.command()
@_id
@click.argument("text", nargs=-1, required=True)
@output.json_option
def say(task_id: str, text: tuple[str, ...], as_json: bool) -> None:
    """Send a message to a Task, or answer its question."""
    client = connect()
    message = client.post(task_route(task_id, "messages"), {"text": " ".join(text)})
    if as_json:
        output.print_json(message)
    elif (found := client.get(task_route(task_id)))["status"] == Status.NEEDS_HUMAN:
        click.echo(f"Sent. The Task is stopped, and reads it after `superagent task resume {found['id']}`.")
    else:
        click.echo("Sent. It is in the model's next call.")


@task.command("send-back")
@_id
@click.argument("text", nargs=-1, required=True)
@output.json_option
def send_back(task_id: str, text: tuple[str, ...], as_json: bool) -> None:
    """Say what is wrong with a result, and start a follow-up Task."""
    new = connect().post(task_route(task_id, "send-back"), {"text": " ".join(text)})
    done = f"Task {new['id']} follows it up: watch it with `superagent task watch {new['id']}`."
    output.print_result(new, done, as_json=as_json)


@task.command("follow-up")
@_id
@click.argument("text", nargs=-1)
@output.json_option
def follow_up(task_id: str, text: tuple[str, ...], as_json: bool) -> None:
    """Continue an ended Task from its files. One that failed or was cancelled needs no TEXT, and keeps its goal."""
    new = connect().post(task_route(task_id, "follow-up"), {"text": " ".join(text) or None})
    done = f"Task {new['id']} goes on from its files: watch it with `superagent task watch {new['id']}`."
    output.print_result(new, done, as_json=as_json)


@task.command("take-over")
@_id
@output.json_option
def take_over(task_id: str, as_json: bool) -> None:
    """Get a Task's files on a branch, and stop it if it runs. This also works after it failed or was cancelled."""
    client = connect()
    found, deadline = client.post(task_route(task_id, "take-over")), time.monotonic() + _TAKE_OVER_SECONDS
    while found["taken_over_by"]:
        if time.monotonic() > deadline:
            raise Failure(
                f"No Worker has saved its files yet; `superagent task show {task_id}` will say where they are."
            )
        time.sleep(0.25)
        found = client.get(task_route(task_id))
    output.print_result(found, found["reason"], as_json=as_json)


def _add_action(verb: str, summary: str, done: str) -> None:
    @task.command(verb, help=summary)
    @_id
    @output.json_option
    def steer(task_id: str, as_json: bool) -> None:
        changed = connect().post(task_route(task_id, verb))
        output.print_result(changed, done.format(id=changed["id"]), as_json=as_json)


_add_action("cancel", "End a Task and its processes.", "Task {id} is cancelled.")
_add_action(
    "pause", "Stop a Task until someone resumes it.", "Task {id} is paused until `superagent task resume {id}`."
)
_add_action("resume", "Resume a stopped Task.", "Task {id} goes on: `superagent task watch {id}` follows it.")
_add_action("accept", "Accept a Task's result.", "The result of Task {id} is accepted.")
_add_action(
    "promote", "Make a speculative Task an ordinary one.", "Task {id} is promoted, and is an ordinary Task now."
)
_add_action("retry", "Run an ended Task again.", "Task {id} tries again: `superagent task watch {id}` follows it.")
