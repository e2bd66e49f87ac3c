"""Replicas through a rolling upgrade and two failovers. docs/performance.md says what it does.

.venv/bin/python -m benchmarks.replicas
"""

import os
import shutil
import signal
import subprocess
import tempfile
from functools import partial
from pathlib import Path

import click

import tests.settings  # noqa: F401 (it clears the variables that name the developer's own servers)
from benchmarks import report as page
from benchmarks.results import Results
from superagent.stack.home import cache_folder
from tests.replicas.run import run
from tests.stack import ROOT, git

RELEASED = "8d484619d048a661f8459f85c785d68dfa9c02cc"


def install(revision: str) -> Path:
    """Check a commit out into the cache, with its own locked packages, and return its Python."""
    try:
        commit = git(ROOT, "rev-parse", "--verify", f"{revision}^{{commit}}")
    except AssertionError:
        raise click.ClickException(f"This clone lacks {revision}: fetch its history, or pass --no-upgrade.") from None
    if not (clone := cache_folder() / "releases" / commit).exists():
        git(ROOT, "clone", "--no-checkout", ".", str(clone))
    git(clone, "checkout", commit)
    subprocess.run([clone / "scripts/set-up", "test"], check=True)
    return clone / ".venv/bin/python"


@click.command()
@click.option(
    "--upgrade/--no-upgrade", default=True, help="Start on the released code, and upgrade before failing over."
)
@click.option("--released", default=RELEASED, show_default=True, help="The commit to upgrade from.")
@click.option("--at-once", type=click.IntRange(1), default=8, show_default=True, help="The Tasks kept under way.")
@click.option("--write", is_flag=True, help="Put the figures into docs/performance.md.")
def main(upgrade: bool, released: str, at_once: int, write: bool) -> None:
    """Exit with 1 if anything was lost or done twice."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the servers are stopped
    python = install(released) if upgrade else None
    folder, tell = Path(tempfile.mkdtemp(prefix="superagent-replicas-")), partial(click.echo, err=True)
    tell(f"The homes and logs are in {folder}, and stay if the run fails.")
    conditions = page.conditions(Results(), 1, os.getloadavg()[0])
    report = run(folder, at_once=at_once, released=python, tell=tell)

    rows = "".join(
        f"| {name} | {pause:.1f} s | {report.new_work[name]:.1f} s |\n" for name, pause in report.pauses.items()
    )
    counts = "; ".join(f"{what}: {count}" for what, count in report.counts.items() if count)
    verdict = "\n".join(report.flaws) or "Nothing was lost, and nothing was done twice."
    text = f"| event | longest pause | to new work |\n| --- | --- | --- |\n{rows}\n{verdict}\n{counts}.\n\n{conditions}"
    click.echo(text)
    if write:
        page.PAGE.write_text(page.replaced(page.PAGE.read_text(), "replicas", text))
    if report.flaws:
        raise SystemExit(1)
    shutil.rmtree(folder)


if __name__ == "__main__":
    main()
