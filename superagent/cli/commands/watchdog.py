"""`superagent watchdog`: runs the Watchdog's scan directly, for when beat or the broker is down."""

import json
import logging
import time

import click

from superagent.cli.text import one_line
from superagent.cli.ui import output
from superagent.processes import set_up


@click.command()
@click.option("--every", type=click.FloatRange(1), metavar="SECONDS", help="Keep scanning, until it is stopped.")
@output.json_option
def watchdog(every: float | None, as_json: bool) -> None:
    """Run the Watchdog's scan once, with only the database, and print the open Alarms."""
    set_up("database_url")
    from django.db import OperationalError

    from tasks.actions import sweep
    from tasks.models import Alarm
    from watchdog import scan

    logging.getLogger("tasks.wakeups").disabled = True
    shown = None
    while True:
        try:
            sweep.repair()
            scan.scan_tasks(wait_for_judge=not every)
            scan.scan_fleet()
            alarms = list(Alarm.objects.filter(cleared_at=None).order_by("id").values("kind", "about", "text"))
        except OperationalError as error:
            if not every:
                raise click.ClickException(f"The database does not answer: {one_line(str(error))}") from None
        else:
            if alarms != shown:
                said = "\n".join(one_line(alarm["text"]) for alarm in alarms) or "No Alarm is open."
                click.echo(json.dumps({"alarms": alarms}) if as_json else said)
            shown = alarms
        if not every:
            return
        time.sleep(every)
