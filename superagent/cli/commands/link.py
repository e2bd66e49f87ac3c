"""`superagent link`: a code that joins an account on a channel to the caller's user."""

import click

from superagent.cli.client import connect, print_json
from superagent.cli.ui.screen import Screen
from superagent.cli.ui.tables import json_option


@click.command()
@json_option
def link(as_json: bool) -> None:
    """Print a one-time code. The account that says it to the agent then has your rights, on that channel."""
    with connect() as client:
        issued = client.post("me/link-code/", repeatable=True)
    if as_json:
        print_json(issued)
        return
    advice = f"Say this to the agent within {issued['seconds'] // 60} minutes, in private where you can."
    Screen(stderr=True).say(f"{advice} Whoever says it first acts as {issued['user']} from then on.")
    click.echo(f"/link {issued['code']}")
