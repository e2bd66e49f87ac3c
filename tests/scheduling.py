"""Decides which pytest process runs which tests.

A stack costs CPU to start and while idle, so of four or more processes only half start the shared one.
While its tests wait, the other processes use the cores. All other tests are handed out by file.
"""

import os
from collections import Counter

import pytest
from xdist.scheduler import LoadGroupScheduling

MOST_PROCESSES = 8


class Scheduling(LoadGroupScheduling):
    def _split_scope(self, nodeid: str) -> str:
        group = super()._split_scope(nodeid)
        return group if group.startswith("stack-") else nodeid.partition("::")[0]


def pytest_xdist_auto_num_workers(config: pytest.Config) -> int:
    """Two processes a core, but only one with the slow tests, whose own servers would miss their deadlines."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min(2 * cores if config.option.markexpr else cores, MOST_PROCESSES)


def pytest_xdist_make_scheduler(config: pytest.Config, log) -> Scheduling:
    return Scheduling(config, log)


@pytest.hookimpl(wrapper=True)
def pytest_collection_modifyitems(config: pytest.Config, items: list[pytest.Item]):
    if not (worker := getattr(config, "workerinput", None)):
        return (yield)
    _share_stacks([item for item in items if _uses_shared_stack(item)], max(worker["workercount"] // 2, 2))
    yield
    # The longest go first, so that no process is left to run one alone at the end.
    slow_files = {item.path for item in items if item.get_closest_marker("slow")}
    items.sort(key=lambda item: (not _uses_shared_stack(item), item.path not in slow_files))
    return None


def _uses_shared_stack(item: pytest.Item) -> bool:
    return "shared_stack" in item.fixturenames


def _share_stacks(items: list[pytest.Item], stacks: int) -> None:
    """Give each stack whole files, and about as many tests as the others."""
    loads, stack_of = [0] * stacks, {}
    for file, count in Counter(item.path for item in items).most_common():
        stack_of[file] = loads.index(min(loads))
        loads[stack_of[file]] += count
    for item in items:
        item.add_marker(pytest.mark.xdist_group(f"stack-{stack_of[item.path]}"))
