"""`superagent token`: API tokens."""

import click

from superagent.cli.client import connect, route
from superagent.cli.ui import output

_COLUMNS: output.Columns = {
    "ID": lambda row: row["id"],
    "USER": lambda row: row["user"],
    "LEVEL": lambda row: row["level"] or "owner's",
    "PROJECTS": lambda row: ",".join(row["projects"]) or "owner's",
    "EXPIRES": lambda row: output.local_time(row["expires_at"]),
    "USED": lambda row: output.local_time(row["used_at"]),
    "NAME": lambda row: row["name"],
}


@click.group()
def token() -> None:
    """Create, list and revoke API tokens."""


@token.command()
@click.argument("name")
@click.option("--project", "projects", metavar="NAME", multiple=True, help="Limit it to this Project. Can be repeated.")
@click.option(
    "--level",
    type=click.Choice(["viewer", "operator", "approver", "admin"]),
    help="The token's highest access level. A viewer's token only reads.",
)
@click.option("--days", type=click.IntRange(1), help="Expire after this many days.")
@click.option("--user", metavar="NAME", help="Its owner, if you are an admin and it is not you.")
@output.json_option
def create(as_json: bool, **fields: object) -> None:
    """Create a token and print it. It cannot be shown again."""
    issued = connect().post("tokens/", fields)
    output.print_result(issued, issued["token"], as_json=as_json)


@token.command("list")
@output.limit_option
@output.json_option
def list_(limit: int, as_json: bool) -> None:
    """List your tokens, or everyone's if you are an admin."""
    output.print_list("tokens/", {}, _COLUMNS, limit=limit, as_json=as_json, empty="There are no tokens.")


@token.command()
@click.argument("token_id", metavar="ID")
@output.json_option
def revoke(token_id: str, as_json: bool) -> None:
    """Revoke a token at once."""
    revoked = connect().post(route("token", token_id, "revoke"))
    output.print_result(revoked, f"Revoked {revoked['user']}'s token {revoked['name']}.", as_json=as_json)
