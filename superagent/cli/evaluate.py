"""`eval`: scores the shipped parts on labelled data."""

import json
from dataclasses import asdict
from pathlib import Path

import click

from superagent.evaluation.errors import DataError
from superagent.evaluation.logs import read_logs
from superagent.evaluation.threads import score
from superagent.evaluation.watchdog import read_runs, score_runs


@click.group()
def eval() -> None:
    """Score the shipped parts on labelled data."""


@eval.command()
@click.argument("path", type=click.Path(path_type=Path))
@click.option("--json", "as_json", is_flag=True, help="Print the scores as JSON.")
def threads(path: Path, as_json: bool) -> None:
    """Score thread matching on labelled chat logs.

    PATH is a .jsonl log, or a folder of them. Each line has "time", "author", "text" and the true "thread".
    Scores run from 0 to 1. It needs no model and no stack.
    """
    try:
        logs = read_logs(path)
    except DataError as error:
        raise click.ClickException(str(error)) from None
    _show(asdict(score(logs.values())), as_json, unknown="no message continues a Thread")


@eval.command()
@click.argument("path", type=click.Path(path_type=Path))
@click.option("--json", "as_json", is_flag=True, help="Print the scores as JSON.")
def watchdog(path: Path, as_json: bool) -> None:
    """Score the Watchdog's detectors on recorded agent runs.

    PATH is a .jsonl file, or a folder of them. Each line is a run with a "label", "stuck" or "succeeded",
    and "steps", each with "tool", "arguments" and "result". It needs no model and no stack.
    """
    try:
        runs = read_runs(path)
    except DataError as error:
        raise click.ClickException(str(error)) from None
    _show(asdict(score_runs(runs)), as_json, unknown="there is no such run to score")


def _show(scores: dict[str, object], as_json: bool, *, unknown: str) -> None:
    if as_json:
        click.echo(json.dumps(scores))
        return
    for name, value in scores.items():
        shown = f"{value:.3f}" if isinstance(value, float) else value
        click.echo(f"{name:18}{f'none: {unknown}' if shown is None else shown}")
