"""What a stack holds at one moment, and the rule that says whether that has levelled off."""

import statistics
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil
import redis

from superagent.stack.home import Home
from tests.chaos.world import World
from workers.executor import cache, folders

# By unit: what may be added between the second quarter of a run and its last, as a share or else as an amount.
ALLOWED = {"MB": (0.05, 2), "count": (0.1, 4)}
# These hold the record, or the repository, to which each merge adds files. So they grow with the work.
GROWING = (
    "database, MB",
    "stored files, MB",
    "Workers' mirrors, MB",
    "executor's mirrors, MB",
    "executor's workspaces, MB",
)

Sample = dict[str, float]


def sample(world: World, temporary: Path) -> Sample:
    """A process's figures include its children's, except the executor's, whose children are Tasks' sandboxes."""
    found: Counter[str] = Counter()
    for name, process in world.processes().items():
        parent = process and process.find()
        for each in [parent, *parent.children(recursive=True)] if parent else ():
            with suppress(psutil.Error):
                found["processes"] += 1
                found["zombies"] += each.status() == psutil.STATUS_ZOMBIE
                if each is parent or name != "executor":
                    memory = each.memory_info()
                    found[f"memory of {name}, MB"] += (memory.rss - memory.shared) / 1e6
                    found[f"threads of {name}"] += each.num_threads()
                    found[f"open files of {name}"] += each.num_fds()
    ((connections, size),) = world.rows(
        "SELECT count(*), pg_database_size(current_database()) FROM pg_stat_activity WHERE datname = current_database()"
    )
    with redis.Redis.from_url(world.status.redis_url) as broker:
        info, keys = broker.info(), broker.dbsize()
    home = Home(world.stack.home)
    workspaces, mirrors = workspaces_in(home), home.executor / cache.FOLDER / "mirrors"
    others = {*home.executor.glob(".*"), *mirrors.parent.glob("*")} - {mirrors, mirrors.parent}
    growing = [size / 1e6, *map(_megabytes, (home.storage, home.repositories, mirrors)), _megabytes(*workspaces)]
    return {
        **dict(sorted(found.items())),
        "database connections": connections,
        "Redis connections": info["connected_clients"],
        "Redis keys": keys,
        "Redis data, MB": info["used_memory"] / 1e6,
        "temporary files": len(list(temporary.iterdir())),
        "executor's workspaces": len(workspaces),
        "executor's other folders, MB": _megabytes(*others),
        **dict(zip(GROWING, growing, strict=True)),
    }


def workspaces_in(home: Home) -> list[Path]:
    return [each for each in home.executor.iterdir() if not each.name.startswith(".")]


def _megabytes(*places: Path) -> float:
    return folders.measure(*places)[0] / 1e6


@dataclass(frozen=True)
class Level:
    name: str
    # The median of each quarter of the run.
    quarters: list[float]
    most: float

    @property
    def limit(self) -> float:
        share, amount = ALLOWED["MB" if self.name.endswith("MB") else "count"]
        return self.quarters[1] + max(share * self.quarters[1], amount)

    @property
    def leaks(self) -> bool:
        return self.name not in GROWING and self.quarters[3] > self.limit


def judge(samples: Sequence[tuple[float, Sample]]) -> list[Level]:
    """Each sample comes with the share of the Tasks that had started by then. The first quarter is for warming up."""
    quarters = [[each for share, each in samples if min(int(share * 4), 3) == n] for n in range(4)]
    assert all(quarters), "The run is too short to have a sample in each quarter."
    return [
        Level(
            name,
            [statistics.median(each.get(name, 0) for each in quarter) for quarter in quarters],
            max(each.get(name, 0) for _, each in samples),
        )
        for name in dict.fromkeys(name for _, each in samples for name in each)
    ]
