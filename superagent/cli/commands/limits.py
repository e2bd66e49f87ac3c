"""`superagent pause`, `resume` and `quota`: what holds the agent back."""

import click

from superagent.cli.client import Json, connect, print_json
from superagent.cli.ui.screen import one_line
from superagent.cli.ui.tables import json_option, print_table


def _report(switch: Json, as_json: bool) -> None:
    if as_json:
        print_json(switch)
    elif switch["paused"]:
        why = f" ({switch['reason']})" if switch["reason"] else ""
        click.echo(one_line(f"Everything is paused by {switch['by']}{why}. `superagent resume` lets it go on."))
    else:
        click.echo("Work goes on.")


@click.command()
@click.option("--reason", default="", help="Shown to everyone while it lasts.")
@json_option
def pause(reason: str, as_json: bool) -> None:
    """Pause everything, until `superagent resume`. For one Task, use `superagent task pause`."""
    with connect() as client:
        _report(client.post("pause/", {"reason": reason}), as_json)


@click.command()
@json_option
def resume(as_json: bool) -> None:
    """End `superagent pause`. For one Task, use `superagent task resume`."""
    with connect() as client:
        _report(client.delete("pause/"), as_json)


def _amount(use: Json, which: str) -> str:
    return f"${use[which]:,.2f}" if use["measure"] == "cost" else f"{use[which]:,.0f}"


_COLUMNS = {
    "FOR": lambda use: f"{use['scope']} {use['for']}" if use["for"] else f"each {use['scope']}",
    "PERIOD": lambda use: use["period"],
    "MEASURE": lambda use: use["measure"],
    "USED": lambda use: _amount(use, "used"),
    "LIMIT": lambda use: _amount(use, "limit"),
    "BY": lambda use: use["name"],
}


@click.command()
@json_option
def quota(as_json: bool) -> None:
    """List the Quotas, with how much of each is used in its present period."""
    with connect() as client:
        standing = client.get("quotas/")
    if as_json:
        print_json(standing["results"])
        return
    if uses := [each | {"for": each["name"]} | use for each in standing["results"] for use in each["use"]]:
        print_table(uses, _COLUMNS)
    else:
        click.echo("No Quota sets a limit.", err=True)
    if standing["parked"]:
        click.echo(f"Tasks parked on a Quota: {standing['parked']}. They go on once it is raised.", err=True)
