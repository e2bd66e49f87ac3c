"""A measure's part of docs/performance.md."""

import json
import os
import platform
import re
import subprocess
import time
from importlib.metadata import version
from pathlib import Path

import psutil

from benchmarks.results import DBOS, Results, Target, number, spread
from benchmarks.sides import PEERS_FOLDER, peers_python
from superagent.stack import programs
from superagent.stack.home import cache_folder
from tests.stack import ROOT, git

PAGE = ROOT / "docs" / "performance.md"
PLOTS = ROOT / "docs" / "performance"


def tables(results: Results, targets: list[Target]) -> str:
    verdicts = [
        [target.what, _wanted(target), _measured(target), "yes" if target.met else "**no**"]
        if target.relation
        else [target.what, "none", _measured(target), ""]
        for target in targets
        if target.values
    ]
    labels = dict.fromkeys(label for figures in results.figures.values() for label in figures)
    figures = [
        [label, *(spread(values) if (values := results.of(label, side)) else "" for side in results.figures)]
        for label in labels
    ]
    return f"{_table(['', 'target', 'measured', 'met'], verdicts)}\n\n{_table(['', *results.figures], figures)}"


def _wanted(target: Target) -> str:
    wanted = f"{target.relation} {number(target.limit)}{target.unit}"
    return f"{wanted}, or {_wanted(target.otherwise)}" if target.otherwise else wanted


def _measured(target: Target) -> str:
    measured = spread(target.values, target.unit)
    return f"{measured}; {_measured(target.otherwise)}" if target.otherwise else measured


def _table(head: list[str], rows: list[list[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in [head, ["---"] * len(head), *rows])


def replaced(page: str, name: str, text: str) -> str:
    """The page with `text` between the markers of one measure."""
    before, start, rest = page.partition(f"<!-- {name} -->\n")
    _, end, after = rest.partition(f"<!-- /{name} -->")
    if not end:
        raise ValueError(f"{PAGE.name} lacks the markers <!-- {name} --> and <!-- /{name} -->.")
    return f"{before}{start}{text}\n{end}{after}"


def write(name: str, results: Results, targets: list[Target], plotted: list[str]) -> None:
    parts = [tables(results, targets)]
    if plotted:
        PLOTS.mkdir(exist_ok=True)
        panels = {label: {side: results.of(label, side) for side in results.figures} for label in plotted}
        command = [peers_python(), "-P", Path(__file__).with_name("plot.py"), PLOTS / f"{name}.svg"]
        subprocess.run(command, input=json.dumps(panels), text=True, check=True)
        parts.append(f"![{'; '.join(plotted)}]({PLOTS.name}/{name}.svg)")
    PAGE.write_text(replaced(PAGE.read_text(), name, "\n\n".join([*parts, results.conditions])))


def conditions(results: Results, runs: int, load: float) -> str:
    """When, on what and with which versions. `load` is the load average from before the measure."""
    processor = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    server = subprocess.check_output([programs.postgres(cache_folder(), None) / "postgres", "--version"], text=True)
    versions = [f"Python {platform.python_version()}", f"PostgreSQL {server.split()[2]}"]
    versions += [f"{name} {version(name)}" for name in ("Django", "Celery", "psycopg", "openai")]
    if DBOS in results.figures:
        pinned = re.findall(r"^(dbos|langgraph\S*)==(\S+)", (PEERS_FOLDER / "requirements.txt").read_text(), re.M)
        versions += map(" ".join, pinned)
    changed = git(ROOT, "status", "--porcelain", "--", ".", ":!docs")
    return (
        f"Runs: {runs}, on {time.strftime('%Y-%m-%d')}, at commit {git(ROOT, 'rev-parse', '--short', 'HEAD')}"
        f"{' with changes' if changed else ''}. {len(os.sched_getaffinity(0))} cores of "
        f"{processor[1] if processor else platform.machine()}, {psutil.virtual_memory().total / 2**30:.0f} GiB, "
        f"a load average of {load:.1f} beforehand.\n{', '.join(versions)}."
    )
