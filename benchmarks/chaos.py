"""The chaos suite's long run. docs/performance.md says what it does.

.venv/bin/python -m benchmarks.chaos --seed 1 --faults 300
"""

import math
import os
import shutil
import tempfile
import time
from functools import partial
from pathlib import Path

import click

import tests.settings  # noqa: F401 (it clears the variables that name the developer's own servers)
from tests.chaos.run import run
from tests.chaos.sabotage import CUTS


@click.command()
@click.option("--seed", default=1, show_default=True)
@click.option("--faults", type=click.IntRange(1), default=300, show_default=True)
@click.option(
    "--tasks", type=click.IntRange(1), default=200, show_default=True, help="More start if a fault needs one."
)
@click.option("--without", type=click.Choice(list(CUTS)), help="Test a copy of the product that lacks this safeguard.")
def main(seed: int, faults: int, tasks: int, without: str | None) -> None:
    """Exit with 1 if anything was lost or done twice."""
    folder, began = Path(tempfile.mkdtemp(prefix="superagent-chaos-")), time.monotonic()
    tell = partial(click.echo, err=True)
    tell(f"The stack's home and logs are in {folder}, and stay if the run fails.")
    report = run(folder, seed=seed, fault_count=faults, tasks=tasks, thinking_seconds=4, without=without, tell=tell)

    load = "{:.1f}, {:.1f} and {:.1f}".format(*os.getloadavg())
    click.echo(f"{report.struck.total()} faults in {time.monotonic() - began:.0f} s, with load averages of {load}")
    for what, count in [*sorted(report.struck.items()), *report.counts.items()]:
        click.echo(f"{count:6} {what}")
    if seconds := sorted(math.inf if each is None else each for death in report.recoveries for each in death):
        p50, p95, most = (seconds[math.ceil(share * len(seconds)) - 1] for share in (0.5, 0.95, 1))
        click.echo(
            f"From a Worker's death to the next Step, for {len(seconds)} Tasks of {len(report.recoveries)} Workers: "
            f"p50 {p50:.1f} s, p95 {p95:.1f} s, at most {most:.1f} s"
        )
    click.echo("\n".join(report.flaws) or "Nothing was lost, and nothing was done twice.")
    if report.flaws:
        raise SystemExit(1)
    shutil.rmtree(folder)


if __name__ == "__main__":
    main()
