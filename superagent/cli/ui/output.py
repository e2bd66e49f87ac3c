"""Output that many commands share: JSON, tables, and the --json and --limit options."""

import json
from collections.abc import Callable, Mapping
from datetime import datetime
from itertools import islice

import click
from rich.cells import cell_len, set_cell_size
from rich.text import Text

from superagent.cli.client import Json, connect
from superagent.cli.text import one_line
from superagent.cli.ui.screen import Screen

Columns = Mapping[str, Callable[[Json], str]]

_COLOURS = {"succeeded": "green", "failed": "red", "cancelled": "dim", "needs_human": "yellow", "running": "cyan"}
_MAX_COLUMN_WIDTH = 24

json_option = click.option("--json", "as_json", is_flag=True, help="Print only JSON.")
project_option = click.option("--project", metavar="NAME", help="Only those of this Project.")
limit_option = click.option(
    "--limit", type=click.IntRange(1, 10**6), default=30, show_default=True, help="At most this many."
)


def print_json(value: object) -> None:
    click.echo(json.dumps(value, indent=2))


def print_result(result: Json, text: str, *, as_json: bool) -> None:
    """Print an API response as JSON, or else one line of text about it."""
    click.echo(json.dumps(result, indent=2) if as_json else one_line(text))


def print_list(route: str, query: Json, columns: Columns, *, limit: int, as_json: bool, empty: str) -> None:
    given = {name: value for name, value in query.items() if value}
    client = connect()
    rows = list(islice(client.each(route, **given, limit=limit), limit))
    if not rows and "project" in given and route != "audit/":
        client.project(given["project"])  # A misspelt name must not look like an idle Project.
    if as_json:
        print_json(rows)
    elif rows:
        print_table(rows, columns)
    else:
        click.echo(empty, err=True)


def print_table(rows: list[Json], columns: Columns) -> None:
    """Print one line for each row. The last column gets the remaining width."""
    console = Screen().console
    table = [list(columns), *([one_line(cell(row)[:1000]) for cell in columns.values()] for row in rows)]
    widths = [min(max(map(cell_len, column)), _MAX_COLUMN_WIDTH) for column in zip(*table, strict=True)]
    for number, (*cells, last) in enumerate(table):
        line = Text(style="" if number else "bold")
        for heading, cell, width in zip(columns, cells, widths, strict=False):
            line.append(f"{set_cell_size(cell, width)}  ", _colour(heading, cell))
        line.append(last)
        line.truncate(console.width if console.is_terminal else 200, overflow="ellipsis")
        console.print(line, soft_wrap=True)


def _colour(heading: str, cell: str) -> str | None:
    if heading == "NOW" and cell.startswith("needs you"):
        return "bold magenta"
    return _COLOURS.get(cell) if heading == "STATUS" else None


def print_facts(screen: Screen, facts: Mapping[str, str | None]) -> None:
    """Print "name: value" lines, skipping empty values."""
    width = max(map(len, facts)) + 2
    for name, fact in facts.items():
        if fact:
            screen.print(fact.strip(), lead=f"{name + ':':{width}}")


def local_time(time: str | None) -> str:
    return f"{datetime.fromisoformat(time).astimezone():%Y-%m-%d %H:%M}" if time else "never"


def created(row: Json) -> str:
    return local_time(row["created_at"])
