"""Fits the weights of thread matching to labelled logs, or scores the method on logs kept out of the fit.

uv run --with scipy python benchmarks/fit_threads.py LOGS [--write] [--folds N] [--hold-out GLOB]
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import click
import numpy as np
from scipy.optimize import minimize

from superagent.evaluation.datasets import DataError
from superagent.evaluation.threads import Tally, read_logs
from superagent.ingest.threads import matching, weights
from superagent.ingest.threads.matching import WINDOW, Message

# The fit sees true Threads, but matching lives with its own mistakes, and in a busy chat a wrong join goes on to draw
# a whole conversation after it. So a new topic is made likelier than the fit alone would have it.
CAUTION = {"new_unnamed": 1.4}

HEADER = '''"""The weight of each signal in `matching`. Written by benchmarks/fit_threads.py.

Fitted on the reply links of Kummerfeld et al., "A Large-Scale Corpus for Conversation Disentanglement", ACL 2019:
https://github.com/jkkummerfeld/irc-disentanglement, CC BY 4.0.
"""

'''

Log = list[Message]
Weights = dict[str, float]


def quiet(log: Log) -> Log:
    """Every fourth Thread, as in a smaller team."""
    kept = set(list(dict.fromkeys(line.thread for line in log))[::4])
    return [line for line in log if line.thread in kept]


def nameless(log: Log) -> Log:
    """With no name at the start of a message, as where people rarely say whom they answer."""
    authors = {line.author.lower() for line in log if line.author}

    def strip(opening: re.Match[str]) -> str:
        return "" if opening[1].lower() in authors else opening[0]

    return [replace(line, text=re.sub(r"^([^\s:,]+)[:,]? *", strip, line.text)) for line in log]


VARIANTS = {
    "as written": list,
    "20 times slower": lambda log: [replace(line, time=line.time * 20) for line in log],
    "quiet": quiet,
    "quiet, nameless": lambda log: quiet(nameless(log)),
}


@dataclass
class Choices:
    """For each message, a run of rows: a new topic, and each Thread that it could continue."""

    columns: dict[str, np.ndarray]
    sizes: list[int]
    right: list[bool]


def choices(log: Log) -> Choices:
    rows, sizes, right = [], [], []
    # The altered copy keeps the weights from counting on one channel's crowd and habits.
    for lines in (log, quiet(nameless(log))):
        for number, line in enumerate(lines):
            if line.author:
                options = matching.signals(line, lines[max(0, number - WINDOW) : number])
                rows += options.values()
                sizes.append(len(options))
                right += [thread == (line.thread if line.thread in options else None) for thread in options]
    columns = {name: np.array([row.get(name, 0) for row in rows], float) for name in set().union(*rows)}
    return Choices(columns, sizes, right)


def fit(examples: list[Choices]) -> Weights:
    """Multinomial logistic regression with a unit Gaussian prior."""
    names = sorted(set(CAUTION).union(*(each.columns for each in examples)))
    x = np.hstack([[each.columns.get(name, np.zeros(len(each.right))) for name in names] for each in examples]).T
    sizes = np.array([size for each in examples for size in each.sizes])
    right = np.array([row for each in examples for row in each.right], float)
    starts = np.cumsum(sizes) - sizes

    def loss(w: np.ndarray) -> tuple[float, np.ndarray]:
        scores = x @ w
        scores -= np.repeat(np.maximum.reduceat(scores, starts), sizes)
        odds = np.exp(scores)
        totals = np.add.reduceat(odds, starts)
        return np.log(totals).sum() - scores @ right + w @ w / 2, (odds / np.repeat(totals, sizes) - right) @ x + w

    best = minimize(loss, np.zeros(len(names)), jac=True, method="L-BFGS-B", options={"maxcor": 50}).x
    fitted = {name: round(float(value) + CAUTION.get(name, 0), 2) for name, value in zip(names, best, strict=True)}
    # A signal that these logs never raise still needs a weight.
    return dict(sorted((dict.fromkeys(weights.WEIGHTS, 0.0) | fitted).items()))


def held_out(logs: dict[Path, Log], examples: dict[Path, Choices], parts: list[list[Path]]) -> Iterator[str]:
    """Score each part with weights fitted on all the other logs."""
    fits = [fit([each for path, each in examples.items() if path not in part]) for part in parts]
    for name, variant in VARIANTS.items():
        tally = Tally()
        for part, fitted in zip(parts, fits, strict=True):
            match, candidates = partial(matching.match, weights=fitted), partial(matching.candidates, weights=fitted)
            for path in part:
                tally.add(variant(logs[path]), match, candidates)
        yield f"{name}: {tally.scores()}"


@click.command(help=__doc__.splitlines()[0])
@click.argument("path", type=click.Path(path_type=Path))
@click.option("--write", is_flag=True, help="Fit on all the logs, and replace superagent/ingest/threads/weights.py.")
@click.option("--folds", type=click.IntRange(2), help="Cross-validate by file, in this many folds.")
@click.option("--hold-out", metavar="GLOB", help="Score the logs with such a name, fitting on the others.")
def main(path: Path, write: bool, folds: int | None, hold_out: str | None) -> None:
    if not (write or folds or hold_out):
        raise click.UsageError("Give --write, --folds or --hold-out.")
    try:
        logs = read_logs(path)
    except DataError as error:
        raise click.ClickException(str(error)) from None
    splits = {}
    if hold_out:
        splits[f"Held out, {hold_out}"] = [[file for file in logs if file.match(hold_out)]]
    if folds:
        splits[f"In {folds} folds"] = [list(logs)[fold::folds] for fold in range(folds)]
    if not all(0 < len(part) < len(logs) for parts in splits.values() for part in parts):
        raise click.UsageError("Each split must leave some logs to fit on and some to score.")

    examples = {file: choices(log) for file, log in logs.items()}
    if write:
        rows = "".join(f'    "{name}": {value},\n' for name, value in fit(list(examples.values())).items())
        Path(weights.__file__).write_text(f"{HEADER}WEIGHTS = {{\n{rows}}}\n")
    for title, parts in splits.items():
        click.echo(title)
        for row in held_out(logs, examples, parts):
            click.echo(f"  {row}")


if __name__ == "__main__":
    main()
