"""`superagent thread`: lists Threads, and corrects how Events were grouped into them."""

from itertools import islice

import click

from superagent.cli import ids
from superagent.cli.client import connect, route
from superagent.cli.commands import event, task
from superagent.cli.ui import output
from superagent.cli.ui.screen import Screen

_COLUMNS: output.Columns = {
    "ID": lambda row: row["id"],
    "PROJECT": lambda row: row["project"],
    "CREATED": output.created,
    "TASKS": lambda row: str(len(row["tasks"])),
    "TITLE": lambda row: row["title"],
}

_id = click.argument("thread_id", metavar="ID", type=ids.THREAD)


@click.group()
def thread() -> None:
    """List, show, merge and split Threads."""


@thread.command("list")
@output.project_option
@output.limit_option
@output.json_option
def list_(project: str | None, limit: int, as_json: bool) -> None:
    """List Threads, newest first."""
    empty = "There are no such Threads." if project else "There are no Threads yet."
    output.print_list("threads/", {"project": project}, _COLUMNS, limit=limit, as_json=as_json, empty=empty)


@thread.command()
@_id
@output.limit_option
@output.json_option
def show(thread_id: str, limit: int, as_json: bool) -> None:
    """Show a Thread with its latest Events and Tasks."""
    client = connect()
    found = client.get(route("thread", thread_id))
    if as_json:
        output.print_json(found)
        return
    screen = Screen()
    screen.print(found["title"], "bold")
    screen.print(f"Thread {found['id']}, in {found['project']}{', private' if found['private'] else ''}.")
    if found["merged_into"]:
        screen.print(f"It was merged into {found['merged_into']}.")
    for heading, columns in (("Events", event.COLUMNS), ("Tasks", task.COLUMNS)):
        if rows := list(islice(client.each(f"{heading.lower()}/", thread=found["id"], limit=limit), limit)):
            screen.print(f"\n{heading}:")
            output.print_table(rows[::-1], columns)


@thread.command()
@_id
@click.argument("into", type=ids.THREAD)
@output.json_option
def merge(thread_id: str, into: str, as_json: bool) -> None:
    """Move all Events and Tasks of the Thread ID into the Thread INTO."""
    kept = connect().post(route("thread", thread_id, "merge"), {"into": into})
    output.print_result(kept, f"Merged into Thread {kept['id']}.", as_json=as_json)


@thread.command()
@_id
@click.option("--event", "events", metavar="ID", multiple=True, help="An Event to move. Can be repeated.")
@click.option("--task", "tasks", metavar="ID", multiple=True, type=ids.TASK, help="A Task to move, with its Events.")
@output.json_option
def split(thread_id: str, events: tuple[str, ...], tasks: tuple[str, ...], as_json: bool) -> None:
    """Move some Events and Tasks to a new Thread."""
    new = connect().post(route("thread", thread_id, "split"), {"events": events, "tasks": tasks})
    output.print_result(new, f"Moved to the new Thread {new['id']}.", as_json=as_json)
