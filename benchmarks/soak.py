"""Many Tasks through one stack, to see whether what it holds levels off. docs/performance.md has the method.

.venv/bin/python -m benchmarks.soak
"""

import gc
import json
import os
import random
import shutil
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import click

import tests.settings  # noqa: F401 (it clears the variables that name the developer's own servers)
from benchmarks import cpu
from benchmarks.results import number
from benchmarks.sides import QUOTAS
from superagent.stack.home import Home
from tests.chaos import history, levels
from tests.chaos.errands import API, CHAT, DROPPED, EDIT, GRAPH, ISSUE, NOTE, QUESTION, People
from tests.chaos.run import _settle
from tests.chaos.world import EVERY_API, PATIENCE_SECONDS, World
from tests.stack import Stack, until

gc.enable()  # tests.settings turns it off.

# Of each hundred errands. All but the first two kinds have a workspace, and a graph is four Tasks.
MIX = {NOTE: 56, QUESTION: 25, EDIT: 12, DROPPED: 2, API: 1, CHAT: 1, ISSUE: 2, GRAPH: 1}
SAMPLE_SECONDS = 2


class Soaked(World):
    apis = EVERY_API

    def _new_stack(self) -> Stack:
        self.temporary = self.folder / "tmp"
        self.temporary.mkdir()
        return Stack(self.folder / "stack", TMPDIR=str(self.temporary)).migrated()

    def forget_requests(self) -> None:
        """The stand-ins would keep gigabytes of them."""
        for service in [*self.models.values(), self.github]:
            service.requests.clear()


def _kinds() -> Iterator[str]:
    hundred, chance = [kind for kind, count in MIX.items() for _ in range(count)], random.Random(1)
    while True:
        yield from chance.sample(hundred, len(hundred))


def load(world: Soaked, people: People, tasks: int, at_once: int) -> list[tuple[float, levels.Sample]]:
    """Keep `at_once` errands under way until all have started, and sample meanwhile."""
    kinds, started, samples = _kinds(), 0, []
    sampled = moved = told = time.monotonic()
    while started < tasks:
        ((ended,),) = world.rows("SELECT count(ended_at) FROM tasks_task WHERE parent_id IS NULL")
        for _ in range(at_once - (len(people.errands) - ended)):
            people.start(next(kinds))
            started, moved = started + 1 + len(people.errands[-1].parts), time.monotonic()
        people.are_idle()  # It raises what went wrong for them.
        if (now := time.monotonic()) > moved + PATIENCE_SECONDS:
            break  # The history says why.
        if now > sampled + SAMPLE_SECONDS:
            samples.append((started / tasks, levels.sample(world, world.temporary)))
            world.forget_requests()
            sampled = now
        if now > told + 60:
            click.echo(f"{started} Tasks have started.", err=True)
            told = now
        time.sleep(0.25)
    return samples


@click.command()
@click.option("--tasks", type=click.IntRange(100), default=10_000, show_default=True)
@click.option("--at-once", type=click.IntRange(1), default=24, show_default=True, help="Errands under way.")
@click.option("--samples", "file", type=click.File("w"), help="Write every sample here, as JSON.")
def main(tasks: int, at_once: int, file) -> None:
    """Exit with 1 if something does not level off, is left behind, was lost or was done twice."""
    folder = Path(tempfile.mkdtemp(prefix="superagent-soak-"))
    click.echo(f"The stack's home and logs are in {folder}, and stay if the run fails.", err=True)
    with Soaked(folder) as world, People(world, 1, 0.2) as people:
        world.stack.apply(quotas=QUOTAS)  # The default allows a Project about 9,000 of these Tasks a day.
        supervisor, home = world.status.supervisor.find(), Home(world.stack.home)
        began, cpu_before, first = time.monotonic(), cpu.of_family(supervisor), world.processes()
        samples = load(world, people, tasks, at_once)
        _settle(world, people)
        seconds, cpu_seconds = time.monotonic() - began, cpu.of_family(supervisor) - cpu_before
        by_process = {name: cpu.of_family(found) for name, each in first.items() if each and (found := each.find())}
        try:
            until("the executor to drop its workspaces", lambda: not levels.workspaces_in(home), PATIENCE_SECONDS)
            flaws = []
        except AssertionError:
            flaws = [f"The executor keeps {len(levels.workspaces_in(home))} workspaces, though all Tasks have ended."]
        # A restart would hide a leak.
        flaws += [f"{name} was restarted." for name, each in first.items() if not (each and each.find())]
        at_rest, counts = levels.sample(world, world.temporary), history.counts(world, people)
        flaws += history.flaws(world, people)
    if file:
        json.dump(samples, file)

    click.echo(
        f"{seconds:.0f} s, {cpu_seconds:.0f} s of the stack's CPU outside sandboxes, load {os.getloadavg()[1]:.1f}"
    )
    click.echo("CPU since the start: " + ", ".join(f"{name} {spent:.0f} s" for name, spent in by_process.items()))
    for what, count in counts.items():
        click.echo(f"{count:7} {what}")
    click.echo(
        "\n| | 1st quarter | 2nd | 3rd | 4th | limit | most | at rest | levels off |" + "\n" + "| --- " * 9 + "|"
    )
    for level in levels.judge(samples):
        figures = [*level.quarters, level.limit, level.most, at_rest.get(level.name, 0)]
        verdict = "grows with the work" if level.name in levels.GROWING else "NO" if level.leaks else "yes"
        click.echo(f"| {' | '.join([level.name, *map(number, figures), verdict])} |")
        flaws += [f"This does not level off: {level.name}."] * level.leaks
    click.echo("\n".join(flaws) or "All levels off. Nothing was lost, and nothing was done twice.")
    if flaws:
        raise SystemExit(1)
    shutil.rmtree(folder)


if __name__ == "__main__":
    main()
