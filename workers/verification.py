"""Done means proved: the platform runs the checks on a fresh copy of the very tree that it will hand over."""

from dataclasses import dataclass
from typing import Any

from tasks.actions import commands, leases
from tasks.actions.commands import Ending
from tasks.actions.steps import Entry
from tasks.cleaning import clean
from tasks.models import Step
from tasks.redaction import hide_credentials, redact
from workers import holding
from workers.worker import Worker

CHECK_SECONDS = 1800

Check = dict[str, Any]


@dataclass(frozen=True)
class Proof:
    tree: str
    changed: bool
    # Each has its `command`, and how it ended `before` and `after` the change.
    checks: list[Check]

    @property
    def failed(self) -> list[Check]:
        return [check for check in self.checks if check["after"]["exit_code"] != 0]


def prove(worker: Worker) -> Proof:
    """Stop all that runs, then run each check on the Task's tree, and once for the whole Task on its base."""
    task, history = worker.task, worker.history
    own = [*task.checks, *history.childrens_checks]
    if own or (task.project.checks and history.last_write):
        holding.require_leave_to_run(worker)
    if history.last_write:
        commands.abandon(worker.lease)
    tree = worker.workspace.settle()
    changed = tree != history.start_tree
    wanted = list(dict.fromkeys([*own, *(task.project.checks if changed else [])]))
    if changed:
        _run(worker, "before", [check for check in wanted if check not in history.checks_on_base], history.base_tree)
    # Opening a pull request and finishing prove the same tree, and once is enough.
    after = {check: history.passed_checks[tree, check] for check in wanted if (tree, check) in history.passed_checks}
    after = after if len(after) == len(wanted) else _run(worker, "after", wanted, tree)
    before = history.checks_on_base if changed else after
    proof = Proof(
        tree, changed, [{"command": c, "before": _ending(before[c]), "after": _ending(after[c])} for c in wanted]
    )
    for check in proof.checks:
        if found := history.new_tests_on_base.get((tree, check["command"])):
            check["new_tests_on_base"] = _ending(found)
    _record(worker, proof)
    return proof


def check_as_it_is(worker: Worker) -> list[Check]:
    """Run all checks on the base commit."""
    wanted = list(dict.fromkeys([*worker.task.checks, *worker.task.project.checks]))
    return list(_run(worker, "before", wanted, worker.history.base_tree).values())


def mends_something(worker: Worker, proof: Proof) -> bool:
    """Whether a check that passes now fails on the base commit, as that is or with the Task's tests added to it."""
    if not proof.changed or not proof.checks or proof.failed:
        return False
    if any(check["before"]["exit_code"] for check in proof.checks):
        return True
    found = _run(worker, "new tests", [check["command"] for check in proof.checks], proof.tree)
    for check in proof.checks:
        check["new_tests_on_base"] = _ending(found[check["command"]])
    _record(worker, proof)
    return any(check["exit_code"] for check in found.values())


def _record(worker: Worker, proof: Proof) -> None:
    evidence = {"tree": proof.tree, "base_commit": worker.task.base_commit, "checks": proof.checks}
    if proof.checks or worker.history.last_write:
        leases.update(worker.lease, evidence=redact(evidence, worker.task.project_id) if proof.checks else None)


def _run(worker: Worker, phase: str, checks: list[str], tree: str) -> dict[str, Check]:
    if not checks:
        return {}
    found = {}
    endings = worker.workspace.run_checks(tree, checks, CHECK_SECONDS, only_tests=phase == "new tests")
    for command, ending in zip(checks, endings, strict=True):
        found[command] = {"phase": phase, "command": command, "tree": tree, **hide_credentials(clean(vars(ending)))}
        worker.store([Entry(Step.Kind.CHECK, found[command])])
    return found


def _ending(check: Check) -> dict[str, Any]:
    return {name: check[name] for name in vars(Ending())}
