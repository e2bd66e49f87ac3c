"""`superagent machine`: running Tasks on your own computer."""

from pathlib import Path

import click

from superagent.cli import client as clients
from superagent.cli.ui import output

_COLUMNS: output.Columns = {
    "NAME": lambda row: row["name"],
    "STATE": lambda row: row["state"],
    "OWNER": lambda row: row["owner"],
    "ISOLATION": lambda row: row["isolation"] or "",
    "LABELS": lambda row: ",".join(row["labels"] or []),
    "PROJECTS": lambda row: ",".join(row["projects"]),
}


@click.group()
def machine() -> None:
    """Run Tasks on your own computer."""


@machine.command()
@click.argument("name")
def token(name: str) -> None:
    """Print a new token for one of your Machines. It replaces that Machine's old token."""
    click.echo(clients.connect().post("machines/", {"name": name})["token"])


@machine.command(context_settings={"ignore_unknown_options": True}, add_help_option=False)
@click.argument("arguments", nargs=-1, type=click.UNPROCESSED)
def connect(arguments: tuple[str, ...]) -> None:
    """Connect this computer to a stack, and run the commands of the Tasks that name this Machine."""
    from superagent.stack import programs
    from superagent.stack.home import cache_folder
    from workers.executor.__main__ import main

    needs_bwrap = not {"--no-sandbox", "--bwrap", "--help", "-h"} & {each.partition("=")[0] for each in arguments}
    bwrap = programs.bubblewrap(cache_folder()) if needs_bwrap else None
    main(["connect", *arguments, *([f"--bwrap={bwrap}"] if bwrap else [])])


@machine.command("list")
@output.limit_option
@output.json_option
def list_(limit: int, as_json: bool) -> None:
    """List your Machines, and those that are shared with you."""
    output.print_list("machines/", {}, _COLUMNS, limit=limit, as_json=as_json, empty="There are no Machines.")


@machine.command()
@click.argument("name")
@click.argument("projects", nargs=-1)
def share(name: str, projects: tuple[str, ...]) -> None:
    """Let these Projects use one of your Machines. With no Projects, only you can use it."""
    shared = clients.connect().post(clients.route("machine", name, "share"), {"projects": projects})
    click.echo(f"{shared['name']} is for {', '.join([shared['owner'], *shared['projects']])}.")


@machine.command()
@click.argument("name")
def revoke(name: str) -> None:
    """Revoke a Machine's token at once."""
    revoked = clients.connect().post(clients.route("machine", name, "revoke"))
    click.echo(f"Revoked the token of {revoked['name']}.")


@machine.command()
@click.argument("path", type=click.Path(dir_okay=False, path_type=Path))
def file(path: Path) -> None:
    """Write the executor as one file, which needs only Python, git and bubblewrap."""
    from workers.workspace import executor_bundle

    path.write_bytes(executor_bundle.content())
    path.chmod(0o755)
