"""`superagent apply` and `superagent export`."""

import os
from pathlib import Path
from typing import Any

import click

from superagent import yaml_files
from superagent.cli.client import Failure, Json, connect, print_json
from superagent.cli.toolchain.checkout import is_url
from superagent.cli.ui.screen import Screen
from tasks import limits


@click.command()
@click.argument("file")
@click.option("--json", "as_json", is_flag=True, help="Print the changes as JSON.")
def apply(file: str, as_json: bool) -> None:
    """Apply configuration, such as Projects, Roles and channels, from a YAML FILE, or from stdin with `-`.

    All of it takes effect or none, and whatever it does not name stays as it is.
    """
    name = "The input" if file == "-" else file
    with click.open_file(file, "rb") as stream:
        content = stream.read(limits.REQUEST_BYTES + 1)
    if len(content) > limits.REQUEST_BYTES:
        raise Failure(f"{name} is larger than the limit of {limits.REQUEST_BYTES:,} bytes.")
    document = yaml_files.read(content, name)
    _resolve_repositories(document, Path(file).parent)
    with connect() as client:
        try:
            applied = client.post("configuration/", document, repeatable=True)
        except Failure as refusal:
            raise Failure(yaml_files.with_line(refusal.message, content, name)) from None
    if as_json:
        print_json(applied)
    else:
        show_changes(Screen(), applied["changes"])


def show_changes(screen: Screen, changes: list[Json]) -> None:
    for change in changes:
        settings = f" ({', '.join(change['settings'])})" if change["outcome"] == "changed" else ""
        screen.say(f"{change['kind']} {change['name']}: {change['outcome']}{settings}")
    if not changes:
        screen.say("It names nothing, so nothing changed.")


@click.command()
@click.option("--json", "as_json", is_flag=True, help="Print JSON, as the API gives it.")
def export(as_json: bool) -> None:
    """Print the configuration as YAML that `apply` reads. It holds no secret, and applying it keeps them all."""
    with connect() as client:
        document = client.get("configuration/")
    if as_json:
        print_json(document)
    else:
        click.echo(yaml_files.write(document), nl=False)


def _resolve_repositories(document: Any, folder: Path) -> None:
    """Only this side knows what a relative path is relative to. Anything of the wrong shape is left to the server."""
    projects = document[key] if (key := _key(document, "projects")) else None
    for project in projects if isinstance(projects, list) else []:
        if (key := _key(project, "repo")) and isinstance(project[key], str):
            repo = project[key].strip()
            if repo and not repo.startswith("/") and not is_url(repo):
                project[key] = os.path.realpath(folder / os.path.expanduser(repo))  # noqa: PTH111


def _key(mapping: Any, name: str) -> str | None:
    return next((key for key in mapping if key.strip().lower() == name), None) if isinstance(mapping, dict) else None
