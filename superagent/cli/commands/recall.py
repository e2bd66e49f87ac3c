"""`superagent recall`: what was said and done before."""

from datetime import datetime

import click

from superagent.cli.client import connect, print_json
from superagent.cli.ui.screen import Screen, one_line
from superagent.cli.ui.tables import json_option


@click.command()
@click.argument("query", nargs=-1, required=True)
@click.option("--limit", type=int, default=10, show_default=True, help="At most this many, up to 20.")
@json_option
def recall(query: tuple[str, ...], limit: int, as_json: bool) -> None:
    """Search earlier talk, results, files, Memory and documents, and follow their references."""
    # An argument that is not UTF-8 arrives with halves of surrogate pairs, which no URL can hold.
    words = " ".join(query).encode(errors="replace").decode()
    with connect() as client:
        hits = client.get("recall/", query=words, limit=limit)["results"]
    if as_json:
        print_json(hits)
        return
    if not hits:
        click.echo("Nothing was found. Search matches words and not meanings, so try others.", err=True)
    screen = Screen()
    for hit in hits:
        day = f"{datetime.fromisoformat(hit['time']).astimezone():%Y-%m-%d}"
        screen.say(one_line(" · ".join(filter(None, [hit["reference"], day, hit["project"], hit["author"]]))), "bold")
        screen.say(hit["excerpt"], lead="  ")
        if hit["path"]:
            screen.say(" → ".join(hit["path"]), "dim", lead="  by way of ")
