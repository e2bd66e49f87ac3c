"""`superagent event`: what the agent heard, and why it did or did not act."""

import json

import click

from superagent.cli.client import Json, connect, print_json, route
from superagent.cli.ui import tables
from superagent.cli.ui.screen import Screen
from superagent.cli.ui.tables import json_option

COLUMNS: tables.Columns = {
    "ID": lambda row: row["id"],
    "VERDICT": lambda row: row["verdict"] or "undecided",
    "CREATED": tables.created,
    "AUTHOR": lambda row: row["author"],
    "TEXT": lambda row: row["text"] or row["kind"],
}

_id = click.argument("event_id", metavar="ID")


@click.group()
def event() -> None:
    """See what the agent heard, and why it did or did not act."""


@event.command("list")
@click.option("--verdict", metavar="WORD", type=str.lower, help="Such as started, ignored, unjudged or undecided.")
@click.option("--conversation", metavar="NAME")
@click.option("--thread", metavar="ID")
@click.option("--task", metavar="ID", help="Those that started or reached this Task.")
@tables.limit_option
@json_option
def list_(limit: int, as_json: bool, **query: str | None) -> None:
    """List Events, newest first."""
    empty = "There are no such Events." if any(query.values()) else "There are no Events yet."
    tables.print_list("events/", query, COLUMNS, limit=limit, as_json=as_json, empty=empty)


@event.command()
@_id
@json_option
def show(event_id: str, as_json: bool) -> None:
    """Show an Event, its verdict and the reason for it."""
    with connect() as client:
        found = client.get(route("event", event_id))
    if as_json:
        print_json(found)
        return
    screen = Screen()
    _show_verdict(screen, found)
    marks = [mark for mark in ("addressed", "bot", "private") if found[mark]]
    back = found["handed_back"]
    facts = {
        "Heard": f"{tables.created(found)}, by {found['source']}",
        "Kind": ", ".join([found["kind"], *marks]),
        **{name.capitalize(): found[name] for name in ("author", "project", "conversation", "subject")},
        **{name.capitalize(): found[name] for name in ("thread", "task", "rule")},
        "Handed back": back and f"by Task {back['task']}: {back['reason']}",
        "Text": found["text"],
    }
    screen.say()
    tables.print_facts(screen, facts)
    if found["payload"]:
        screen.say("Payload:")
        screen.excerpt(json.dumps(found["payload"], indent=2, ensure_ascii=False), 40, end=False, indent=2)


@event.command()
@_id
@json_option
def rerun(event_id: str, as_json: bool) -> None:
    """Judge an Event that led to nothing again, under the present configuration."""
    with connect() as client:
        judged = client.post(route("event", event_id, "rerun"))
    if as_json:
        print_json(judged)
    else:
        _show_verdict(Screen(), judged)


def _show_verdict(screen: Screen, found: Json) -> None:
    screen.say(f"Event {found['id']}: {found['verdict'] or 'undecided'}.", "bold")
    screen.say(found["reason"] or "It waits for the Router.")
