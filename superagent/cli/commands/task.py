"""`superagent task`: the API's Tasks, from a terminal."""

import sys

import click

from superagent.cli import downloads
from superagent.cli.client import connect, print_json, task_route
from superagent.cli.ui import outcome, tables
from superagent.cli.ui.live_view import Follower
from superagent.cli.ui.screen import Screen, one_line
from superagent.cli.ui.tables import json_option
from superagent.step_display import Narrator, count
from tasks.states import Status

COLUMNS: tables.Columns = {
    "ID": lambda row: row["id"],
    "STATUS": lambda row: row["status"],
    "CREATED": tables.created,
    "GOAL": lambda row: ("(speculative) " if row["speculative"] else "") + row["goal"],
}

_id = click.argument("task_id", metavar="ID")


@click.group()
def task() -> None:
    """List, show and steer Tasks."""


@task.command("list")
@click.option("--status", type=click.Choice([status.value for status in Status], case_sensitive=False))
@tables.limit_option
@json_option
def list_(status: str | None, limit: int, as_json: bool) -> None:
    """List Tasks, newest first."""
    empty = "There are no such Tasks." if status else "There are no Tasks yet."
    tables.print_list("tasks/", {"status": status}, COLUMNS, limit=limit, as_json=as_json, empty=empty)


@task.command()
@_id
@json_option
def show(task_id: str, as_json: bool) -> None:
    """Show a Task: its goal, its Steps so far and its result."""
    with connect() as client:
        found = client.get(task_route(task_id))
        if as_json:
            print_json(found)
            return
        screen, narrator = Screen(), Narrator()
        screen.say(found["goal"].strip(), "bold", lead="Goal: ")
        screen.say()
        for step in client.each(task_route(task_id, "steps")):
            for line in narrator.tell(step["kind"], step["data"]):
                screen.tell(line)
        screen.say()
        outcome.show(screen, found)
        outcome.show_pull_request(screen, found)
        results, usage = downloads.results(client, task_id), outcome.usage(client, found)
    files = [each for each in results if each["kind"] != "archive"] or results
    screen.say()
    if files and not found["branch"]:
        screen.say(f"`superagent task watch {found['id']}` saves its {count(len(files), 'file')}:", wrap=False)
        screen.excerpt("\n".join(one_line(file["name"]) for file in files), 20, end=False, indent=2)
    screen.say(usage, "dim")
    if advice := outcome.next_step(found):
        screen.say()
        screen.say(found["reason"], "bold")
        screen.say(advice, wrap=False)


@task.command()
@_id
@json_option
def watch(task_id: str, as_json: bool) -> None:
    """Follow a Task to its end as `run` does, and save its files. Ctrl-C leaves it running."""
    with connect() as client:
        follower = Follower(client, client.get(task_route(task_id))["id"])
        succeeded = follower.conclude(follower.follow(), as_json=as_json)
    sys.exit(0 if succeeded else 1)


@task.command()
@_id
@click.argument("text", nargs=-1, required=True)
@json_option
def say(task_id: str, text: tuple[str, ...], as_json: bool) -> None:
    """Tell a Task something, or answer its question."""
    with connect() as client:
        message = client.post(task_route(task_id, "messages"), {"text": " ".join(text)})
        if as_json:
            print_json(message)
        elif (found := client.get(task_route(task_id)))["status"] == Status.NEEDS_HUMAN:
            click.echo(f"Sent. The Task is stopped, and hears it after `superagent task resume {found['id']}`.")
        else:
            click.echo("Sent. It is in the model's next call.")


@task.command("send-back")
@_id
@click.argument("text", nargs=-1, required=True)
@json_option
def send_back(task_id: str, text: tuple[str, ...], as_json: bool) -> None:
    """Say what is wrong with a result. A new Task follows it up."""
    with connect() as client:
        new = client.post(task_route(task_id, "send-back"), {"text": " ".join(text)})
    if as_json:
        print_json(new)
    else:
        click.echo(f"Task {new['id']} follows it up: `superagent task watch {new['id']}` follows that.")


def _steering(verb: str, summary: str, done: str) -> None:
    @task.command(verb, help=summary)
    @_id
    @json_option
    def steer(task_id: str, as_json: bool) -> None:
        with connect() as client:
            changed = client.post(task_route(task_id, verb))
        if as_json:
            print_json(changed)
        else:
            click.echo(done.format(id=changed["id"]))


_steering("cancel", "End a Task and its processes.", "Task {id} is cancelled.")
_steering("pause", "Stop a Task until someone resumes it.", "Task {id} is paused until `superagent task resume {id}`.")
_steering("resume", "Let a stopped Task go on.", "Task {id} goes on: `superagent task watch {id}` follows it.")
_steering("accept", "Accept a Task's result.", "The result of Task {id} is accepted.")
_steering(
    "take-over",
    "Stop a Task, and get its files.",
    "Task {id} stops: `superagent task show {id}` then says where its files are.",
)
_steering("promote", "Say that a speculative Task is wanted.", "Task {id} is promoted, and is an ordinary Task now.")
_steering(
    "retry", "Start an ended Task's work anew.", "Task {id} tries again: `superagent task watch {id}` follows it."
)
