"""`superagent task`: lists, shows and steers Tasks."""

import sys

import click

from superagent.cli import downloads
from superagent.cli.client import connect, task_route
from superagent.cli.text import one_line
from superagent.cli.ui import outcome, output
from superagent.cli.ui.live_view import Follower
from superagent.cli.ui.screen import Screen
from superagent.step_display import Narrator, count
from tasks.states import Status

COLUMNS: output.Columns = {
    "ID": lambda row: row["id"],
    "STATUS": lambda row: row["status"],
    "CREATED": output.created,
    "GOAL": lambda row: ("(speculative) " if row["speculative"] else "") + row["goal"],
}

_id = click.argument("task_id", metavar="ID")


@click.group()
def task() -> None:
    """List, show and steer Tasks."""


@task.command("list")
@click.option("--status", type=click.Choice([status.value for status in Status], case_sensitive=False))
@output.limit_option
@output.json_option
def list_(status: str | None, limit: int, as_json: bool) -> None:
    """List Tasks, newest first."""
    empty = "There are no such Tasks." if status else "There are no Tasks yet."
    output.print_list("tasks/", {"status": status}, COLUMNS, limit=limit, as_json=as_json, empty=empty)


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
    "take-over",
    "Stop a Task, and get its files.",
    "Task {id} stops: `superagent task show {id}` then says where its files are.",
)
_add_action(
    "promote", "Make a speculative Task an ordinary one.", "Task {id} is promoted, and is an ordinary Task now."
)
_add_action("retry", "Run an ended Task again.", "Task {id} tries again: `superagent task watch {id}` follows it.")
