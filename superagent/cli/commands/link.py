"""`superagent link`: prints a code that links an account on a channel to the caller's user."""

import click

from superagent.cli.client import connect
from superagent.cli.ui import output
from superagent.cli.ui.screen import Screen


@click.command()
@output.json_option
def link(as_json: bool) -> None:
    """Print a one-time code. The channel account that sends it to the agent gets your rights."""
    issued = connect().post("me/link-code/", idempotent=True)
    if not as_json:
        advice = f"Say this to the agent within {issued['seconds'] // 60} minutes, in private where you can."
        Screen(stderr=True).print(f"{advice} Whoever says it first acts as {issued['user']} from then on.")
    output.print_result(issued, f"/link {issued['code']}", as_json=as_json)
