"""`superagent token`: API tokens."""

from datetime import datetime

import click

from superagent.cli.client import connect, print_json, route
from superagent.cli.ui import tables
from superagent.cli.ui.screen import one_line
from superagent.cli.ui.tables import json_option


def _day(time: str | None) -> str:
    return f"{datetime.fromisoformat(time).astimezone():%Y-%m-%d %H:%M}" if time else "never"


_COLUMNS: tables.Columns = {
    "ID": lambda row: row["id"],
    "USER": lambda row: row["user"],
    "LEVEL": lambda row: row["level"] or "owner's",
    "PROJECTS": lambda row: ",".join(row["projects"]) or "owner's",
    "EXPIRES": lambda row: _day(row["expires_at"]),
    "USED": lambda row: _day(row["used_at"]),
    "NAME": lambda row: row["name"],
}


@click.group()
def token() -> None:
    """Create, list and revoke API tokens."""


@token.command()
@click.argument("name")
@click.option("--project", "projects", metavar="NAME", multiple=True, help="Keep it to this Project. Give it for each.")
@click.option(
    "--level",
    type=click.Choice(["viewer", "operator", "approver", "admin"]),
    help="The most that it may do. A viewer's token only reads.",
)
@click.option("--days", type=click.IntRange(1), help="Let it expire after this many.")
@click.option("--user", metavar="NAME", help="Its owner, if you are an admin and it is not you.")
@json_option
def create(as_json: bool, **fields: object) -> None:
    """Print a new token, and nothing else. It cannot be shown again."""
    with connect() as client:
        issued = client.post("tokens/", fields)
    if as_json:
        print_json(issued)
    else:
        click.echo(issued["token"])


@token.command("list")
@tables.limit_option
@json_option
def list_(limit: int, as_json: bool) -> None:
    """List your tokens, or everyone's if you are an admin."""
    tables.print_list("tokens/", {}, _COLUMNS, limit=limit, as_json=as_json, empty="There are no tokens.")


@token.command()
@click.argument("token_id", metavar="ID")
@json_option
def revoke(token_id: str, as_json: bool) -> None:
    """End a token at once."""
    with connect() as client:
        revoked = client.post(route("token", token_id, "revoke"))
    if as_json:
        print_json(revoked)
    else:
        click.echo(one_line(f"Revoked {revoked['user']}'s token {revoked['name']}."))
