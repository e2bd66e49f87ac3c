"""`superagent thread`: topics, and mending the way in which they were grouped."""

from itertools import islice

import click

from superagent.cli.client import connect, print_json, route
from superagent.cli.commands import event, task
from superagent.cli.ui import tables
from superagent.cli.ui.screen import Screen
from superagent.cli.ui.tables import json_option

_COLUMNS: tables.Columns = {
    "ID": lambda row: row["id"],
    "PROJECT": lambda row: row["project"],
    "CREATED": tables.created,
    "TASKS": lambda row: str(len(row["tasks"])),
    "TITLE": lambda row: row["title"],
}

_id = click.argument("thread_id", metavar="ID")


@click.group()
def thread() -> None:
    """List, show, merge and split Threads."""


@thread.command("list")
@click.option("--project", metavar="NAME")
@tables.limit_option
@json_option
def list_(project: str | None, limit: int, as_json: bool) -> None:
    """List Threads, newest first."""
    empty = "There are no such Threads." if project else "There are no Threads yet."
    tables.print_list("threads/", {"project": project}, _COLUMNS, limit=limit, as_json=as_json, empty=empty)


@thread.command()
@_id
@tables.limit_option
@json_option
def show(thread_id: str, limit: int, as_json: bool) -> None:
    """Show a Thread with its latest Events and Tasks."""
    with connect() as client:
        found = client.get(route("thread", thread_id))
        if as_json:
            print_json(found)
            return
        screen = Screen()
        screen.say(found["title"], "bold")
        screen.say(f"Thread {found['id']}, in {found['project']}{', private' if found['private'] else ''}.")
        if found["merged_into"]:
            screen.say(f"It was merged into {found['merged_into']}.")
        for heading, columns in (("Events", event.COLUMNS), ("Tasks", task.COLUMNS)):
            if rows := list(islice(client.each(f"{heading.lower()}/", thread=found["id"], limit=limit), limit)):
                screen.say(f"\n{heading}:")
                tables.print_table(rows[::-1], columns)


@thread.command()
@_id
@click.argument("into")
@json_option
def merge(thread_id: str, into: str, as_json: bool) -> None:
    """Move all of the Thread ID into the Thread INTO."""
    with connect() as client:
        kept = client.post(route("thread", thread_id, "merge"), {"into": into.lower()})
    if as_json:
        print_json(kept)
    else:
        click.echo(f"Merged into Thread {kept['id']}.")


@thread.command()
@_id
@click.option("--event", "events", metavar="ID", multiple=True, help="An Event to move. Give it for each.")
@click.option("--task", "tasks", metavar="ID", multiple=True, type=str.lower, help="A Task to move, with its Events.")
@json_option
def split(thread_id: str, events: tuple[str, ...], tasks: tuple[str, ...], as_json: bool) -> None:
    """Move some Events and Tasks to a new Thread."""
    with connect() as client:
        new = client.post(route("thread", thread_id, "split"), {"events": events, "tasks": tasks})
    if as_json:
        print_json(new)
    else:
        click.echo(f"Moved to the new Thread {new['id']}.")
