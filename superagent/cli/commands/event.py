"""`superagent event`: the Events that arrived, and why the agent did or did not act on each."""

import json

import click

from superagent.cli import ids
from superagent.cli.client import Json, connect, route
from superagent.cli.ui import output
from superagent.cli.ui.screen import Screen

COLUMNS: output.Columns = {
    "ID": lambda row: row["id"],
    "VERDICT": lambda row: row["verdict"] or "undecided",
    "CREATED": output.created,
    "AUTHOR": lambda row: row["author"],
    "TEXT": lambda row: row["text"] or row["kind"],
}

_id = click.argument("event_id", metavar="ID")


@click.group()
def event() -> None:
    """List Events, and see why the agent did or did not act on each."""


@event.command("list")
@click.option("--verdict", metavar="WORD", type=str.lower, help="Such as started, ignored, unjudged or undecided.")
@click.option("--conversation", metavar="NAME")
@click.option("--thread", metavar="ID", type=ids.THREAD)
@click.option("--task", metavar="ID", type=ids.TASK, help="Only Events that started or reached this Task.")
@output.project_option
@output.limit_option
@output.json_option
def list_(limit: int, as_json: bool, **query: str | None) -> None:
    """List Events, newest first."""
    empty = "There are no such Events." if any(query.values()) else "There are no Events yet."
    output.print_list("events/", query, COLUMNS, limit=limit, as_json=as_json, empty=empty)


@event.command()
@_id
@output.json_option
def show(event_id: str, as_json: bool) -> None:
    """Show an Event, its verdict and the reason for it."""
    found = connect().get(route("event", event_id))
    if as_json:
        output.print_json(found)
        return
    screen = Screen()
    _show_verdict(screen, found)
    marks = [mark for mark in ("addressed", "bot", "private") if found[mark]]
    back = found["handed_back"]
    facts = {
        "Received": f"{output.created(found)}, by {found['source']}",
        "Kind": ", ".join([found["kind"], *marks]),
        **{name.capitalize(): found[name] for name in ("author", "project", "conversation", "subject")},
        **{name.capitalize(): found[name] for name in ("thread", "task", "rule")},
        "Handed back": back and f"by Task {back['task']}: {back['reason']}",
        "Text": found["text"],
    }
    screen.print()
    output.print_facts(screen, facts)
    if found["payload"]:
        screen.print("Payload:")
        screen.head(json.dumps(found["payload"], indent=2, ensure_ascii=False), 40, indent=2)


@event.command()
@_id
@output.json_option
def rerun(event_id: str, as_json: bool) -> None:
    """Route an Event again under the current configuration, if it led to nothing before."""
    found = connect().post(route("event", event_id, "rerun"))
    if as_json:
        output.print_json(found)
    else:
        _show_verdict(Screen(), found)


def _show_verdict(screen: Screen, found: Json) -> None:
    screen.print(f"Event {found['id']}: {found['verdict'] or 'undecided'}.", "bold")
    screen.print(found["reason"] or "It waits for the Router.")
