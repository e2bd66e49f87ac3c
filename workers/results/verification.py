"""Verify a result: run its checks on a fresh copy of the exact tree that will be handed over."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from tasks.actions.execution import commands
from tasks.steps import CheckStep, Phase
from tasks.text.cleaning import clean
from tasks.text.redaction import hide_credentials, redact
from workers import approvals
from workers.executor.inside.git import EMPTY_TREE
from workers.git.changes import Change
from workers.git.repositories import Repository, TreeEntry
from workers.results import handover
from workers.results.harness import trees
from workers.worker import Worker

CHECK_SECONDS = 1800

Check = dict[str, Any]


@dataclass(frozen=True)
class Proof:
    tree: str
    changed: bool
    # Each has its `command`, and how it ended `before` and `after` the change.
    checks: list[Check]
    # The checks that pass only because the change altered their tests, each with those files and their new versions.
    disputed: dict[str, dict[str, str]] = field(default_factory=dict)

    @property
    def failed(self) -> list[Check]:
        return [check for check in self.checks if check["after"]["exit_code"] != 0]

    @property
    def verified(self) -> bool:
        return bool(self.checks) and not self.failed and not self.disputed


def is_verified(evidence: dict[str, Any] | None) -> bool:
    """Compute `Proof.verified` from stored evidence."""
    checks = (evidence or {}).get("checks", [])
    runs = (check[run] for check in checks for run in ("after", "with_old_tests") if run in check)
    return bool(checks) and all(run["exit_code"] == 0 for run in runs)


def prove(worker: Worker) -> Proof:
    """Stop the running commands, then run each check on the Task's tree, and once per Task on its base."""
    task, state, files = worker.task, worker.state, worker.state.files
    own = [*task.checks, *state.children.checks]
    if own or (task.project.checks and files.last_write):
        approvals.require_to_run(worker)
    if files.last_write:
        commands.abandon(worker.lease)
    tree = worker.workspace.stop_and_save()
    changed = tree != files.start_tree
    wanted = list(dict.fromkeys([*own, *(task.project.checks if changed else [])]))
    on_base, after = state.checks(Phase.BEFORE, files.base_tree), state.checks(Phase.AFTER, tree)
    if changed:
        _run(worker, Phase.BEFORE, [check for check in wanted if check not in on_base], files.base_tree)
    # Opening a pull request and finishing prove the same tree, and once is enough.
    if not after.keys() >= set(wanted):
        after = _run(worker, Phase.AFTER, wanted, tree)
    before = on_base if changed else after
    checks = [{"command": each, "before": before[each].ending, "after": after[each].ending} for each in wanted]
    proof = Proof(tree, changed, checks)
    if changed and wanted and not proof.failed and files.start_tree != EMPTY_TREE:
        _try_old_tests(worker, proof)
    _record(worker, proof)
    return proof


def check_base(worker: Worker) -> list[CheckStep]:
    """Run all checks on the base commit."""
    return list(_run(worker, Phase.BEFORE, worker.task.all_checks, worker.state.files.base_tree).values())


def fixes_a_check(worker: Worker, proof: Proof) -> bool:
    """Say whether a check that passes now fails on the base commit, with or without the Task's new tests."""
    if not proof.changed or not proof.verified:
        return False
    if any(check["before"]["exit_code"] for check in proof.checks):
        return True
    with handover.repository_of(worker) as repository:
        made = trees.new_tests(Change(repository, worker.state.files.base_tree, proof.tree))
        pack = repository.pack(made, without=proof.tree)
    found = _run(worker, Phase.NEW_TESTS, [check["command"] for check in proof.checks], made, pack, of=proof.tree)
    _record(worker, proof)
    return any(run.exit_code for run in found.values())


def untouched_tree(worker: Worker, repository: Repository) -> str:
    """Return the tree without this Task's changes: its start, and what people have pushed to its branch since."""
    files = worker.state.files
    entries = {path: TreeEntry(*entry) if entry else None for path, entry in files.before_pushing.items()}
    return repository.with_entries(files.start_tree, entries) if entries else files.start_tree


def _try_old_tests(worker: Worker, proof: Proof) -> None:
    """Where the change touches a check's tests or what runs them, run it also with those files as they were."""
    setup = worker.task.setup_command
    with handover.repository_of(worker) as repository:
        change = Change(repository, untouched_tree(worker, repository), proof.tree)
        tests = {c["command"]: old for c in proof.checks if (old := trees.old_tests(change, c["command"], setup))}
        made = {tree for old in tests.values() for tree in (*old.alone, old.with_new_tests)}
        packs = {tree: repository.pack(tree, without=proof.tree) for tree in made}

    def run(check: Check, tree: str) -> Check:
        command, runs = check["command"], worker.state.checks(Phase.OLD_TESTS, tree)
        known = {worker.state.files.base_tree: check["before"], proof.tree: check["after"]}
        if command not in runs and tree not in known:
            _run(worker, Phase.OLD_TESTS, [command], tree, packs[tree])
        return runs[command].ending if command in runs else known[tree]

    for check in proof.checks:
        if old := tests.get(command := check["command"]):
            ending, files = _deciding_run(old, partial(run, check))
            check |= {"with_old_tests": dict(ending), "changed_tests": clean(list(files.versions))}
            if ending["exit_code"] != 0:
                check["changed_tests_diff"], proof.disputed[command] = clean(files.diff), files.versions


def _deciding_run(old: trees.OldTests, run: Callable[[str], Check]) -> tuple[Check, trees.Files]:
    """Return the run that decides, and the files in which its tree differs from the change."""
    for tree in old.alone:
        if (alone := run(tree))["exit_code"] == 0:
            break
    if alone["exit_code"] == 0 and not old.named:
        return alone, old.put_back
    together = run(old.with_new_tests)
    if alone["exit_code"] == 0 or old.needs_new_tests(alone["output"]):
        return together, old.put_back
    return alone, old.all_files if together["exit_code"] == 0 else old.put_back


def _record(worker: Worker, proof: Proof) -> None:
    for check in proof.checks:
        if found := worker.state.checks(Phase.NEW_TESTS, proof.tree).get(check["command"]):
            check["new_tests_on_base"] = found.ending
        on_base = [check[run] for run in ("before", "new_tests_on_base", "after") if run in check]
        check["passed_on_base_too"] = proof.changed and all(run["exit_code"] == 0 for run in on_base)
    evidence = {"tree": proof.tree, "base_commit": worker.task.base_commit, "checks": proof.checks}
    if proof.checks or worker.state.files.last_write:
        worker.active.update(evidence=redact(evidence, worker.task.project_id) if proof.checks else None)


def _run(
    worker: Worker, phase: Phase, checks: list[str], tree: str, pack: bytes = b"", of: str = ""
) -> dict[str, CheckStep]:
    """Run checks and store their Steps, under the tree `of` if given. `pack` has objects that the executor lacks."""
    if not checks:
        return {}
    found = {}
    for command, (ending, _) in zip(
        checks, worker.workspace.run_checks(tree, checks, CHECK_SECONDS, pack), strict=True
    ):
        found[command] = CheckStep(phase, command, of or tree, **hide_credentials(clean(vars(ending))))
        worker.store([found[command]])
    return found
