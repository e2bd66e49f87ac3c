"""Verify a result: run its checks on a fresh copy of the exact tree that will be handed over."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from tasks.actions.execution import commands
from tasks.actions.governance.approvals import Cause
from tasks.steps import CheckStep, Phase
from tasks.text.cleaning import clean
from tasks.text.redaction import redact
from workers import approvals
from workers.executor.inside.git import EMPTY_TREE
from workers.git.changes import Change
from workers.git.repositories import Repository, TreeEntry
from workers.results import base_checks, check_runs, handover, old_failures
from workers.results.harness import comparison, trees
from workers.worker import Worker

Check = dict[str, Any]


@dataclass(frozen=True)
class Proof:
    tree: str
    changed: bool
    # Each has its `command`, and how it ended `before` and `after` the change.
    checks: list[Check]
    # The checks that pass only because the change altered their tests, each with those files and their new versions.
    disputed: dict[str, dict[str, str]] = field(default_factory=dict)
    # Why a person must waive checks that fail on the base too.
    waivers: list[Cause] = field(default_factory=list)

    @property
    def failed(self) -> list[Check]:
        """The checks for which the work goes back to the model."""
        return [check for check in self.checks if not _holds(check) and "waiver" not in check]

    @property
    def verified(self) -> bool:
        return is_verified({"checks": self.checks})

    @property
    def reason(self) -> str:
        """Say why a result that was accepted is verified or not."""
        if self.verified:
            tolerated = any(check.get("tolerated") for check in self.checks)
            return "Its checks passed, but for tests that failed before it." if tolerated else "Its checks passed."
        if any("waiver" in check for check in self.checks):
            return "Unverified: a check fails, as it did before the change."
        if self.disputed:
            return "Unverified: its checks pass only with the tests as it changed them."
        return "Unverified: it has no checks." if self.changed else "Unverified: it changed nothing, so no check ran."


def is_verified(evidence: dict[str, Any] | None) -> bool:
    checks = (evidence or {}).get("checks", [])
    return bool(checks) and all(_holds(check) and not _is_disputed(check) for check in checks)


def _holds(check: Check) -> bool:
    return check["after"]["exit_code"] == 0 or bool(check.get("tolerated"))


def _is_disputed(check: Check) -> bool:
    if check.get("tolerated"):
        return "changed_tests_diff" in check
    return "with_old_tests" in check and check["with_old_tests"]["exit_code"] != 0


def prove(worker: Worker) -> Proof:
    """Stop the running commands, then run each check on the Task's tree, and compare that with its run on the base."""
    task, state, files = worker.task, worker.state, worker.state.files
    own = [*task.checks, *state.children.checks]
    if own or (task.repository.checks and files.last_write):
        approvals.require_to_run(worker)
    # A Command may have written since the last checkpoint. A call that has waited saved an ended one's files before.
    is_new_call = state.turn.next_call_key != state.inherited_call
    if files.last_write and (commands.abandon(worker.lease) or (is_new_call and commands.any_unread_ending(task.id))):
        worker.workspace.checkpoints.mark_behind()
    tree = worker.workspace.stop_and_save()
    every = list(dict.fromkeys([*own, *task.repository.checks]))
    if tree != files.start_tree:
        if tree in state.sent_back:  # The model stands by its work, so the base may be what has changed.
            base_checks.forget_reused(worker, _passed_on_base(worker, every, tree))
        base_checks.start(worker, every)
        # What `setup` updates, such as a lock file, is part of the result. A tree that was checked has that already.
        if task.setup_command and not state.checks(Phase.AFTER, tree):
            approvals.require_to_run(worker)
            tree = worker.check_copies.settle(tree)
    changed = tree != files.start_tree
    wanted = every if changed else list(dict.fromkeys(own))
    # Opening a pull request and finishing prove the same tree, and once is enough. A failure gets another run.
    proof = _judge(worker, tree, wanted) if state.checks(Phase.AFTER, tree).keys() >= set(wanted) else None
    if proof is None or proof.failed or proof.waivers:
        _run(worker, Phase.AFTER, wanted, tree)
        proof = _judge(worker, tree, wanted)
    if changed and wanted and not proof.failed and files.start_tree != EMPTY_TREE:
        _try_old_tests(worker, proof)
    _record(worker, proof)
    return proof


def _passed_on_base(worker: Worker, wanted: list[str], tree: str) -> list[str]:
    """Return the checks in which something fails on this tree that passed on the base."""
    before, after = (
        worker.state.checks(Phase.BEFORE, worker.state.files.base_tree),
        worker.state.checks(Phase.AFTER, tree),
    )
    failed = (command for command in wanted if command in before and command in after and not after[command].passed)
    return [each for each in failed if before[each].passed or comparison.compare(before[each], after[each], []).new]


def _judge(worker: Worker, tree: str, wanted: list[str]) -> Proof:
    proof, after = Proof(tree, tree != worker.state.files.start_tree, []), worker.state.checks(Phase.AFTER, tree)
    before = base_checks.results(worker, wanted) if proof.changed else after
    for command in wanted:
        old, new = before[command], after[command]
        said, waiver = ({}, None) if new.passed else old_failures.judge(worker, old, new)
        proof.checks.append({"command": command, "before": old.ending, "after": new.ending, **said})
        proof.waivers.extend([waiver] if waiver else [])
    return proof


def check_base(worker: Worker) -> list[CheckStep]:
    """Run all checks on the base commit."""
    wanted = worker.task.all_checks
    runs = base_checks.results(worker, wanted)
    return [runs[command] for command in wanted]


def fixes_a_check(worker: Worker, proof: Proof) -> bool:
    """Say whether a check or a test that passes now fails on the base commit, with or without the Task's new tests."""
    if not proof.changed or not proof.verified:
        return False
    if any(check.get("fixed") if check.get("tolerated") else check["before"]["exit_code"] for check in proof.checks):
        return True
    with handover.repository_of(worker) as repository:
        made = trees.new_tests(Change(repository, worker.state.files.base_tree, proof.tree))
        pack = repository.pack(made, without=proof.tree)
    _run(worker, Phase.NEW_TESTS, [check["command"] for check in proof.checks], made, pack, of=proof.tree)
    _record(worker, proof)
    before = worker.state.checks(Phase.BEFORE, worker.state.files.base_tree)
    return any(
        run.exit_code if before[command].passed else comparison.compare(before[command], run, []).new
        for command, run in worker.state.checks(Phase.NEW_TESTS, proof.tree).items()
    )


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
        holding = [check["command"] for check in proof.checks if _holds(check)]
        tests = {command: old for command in holding if (old := trees.old_tests(change, command, setup))}
        made = {tree for old in tests.values() for tree in (*old.alone, old.with_new_tests)}
        packs = {tree: repository.pack(tree, without=proof.tree) for tree in made}

    state = worker.state
    before, after = state.checks(Phase.BEFORE, state.files.base_tree), state.checks(Phase.AFTER, proof.tree)

    def run(command: str, tree: str) -> CheckStep:
        runs = state.checks(Phase.OLD_TESTS, tree)
        known = {state.files.base_tree: before[command], proof.tree: after[command]}
        if command not in runs and tree not in known:
            _run(worker, Phase.OLD_TESTS, [command], tree, packs[tree])
        return runs.get(command) or known[tree]

    def holds(old: CheckStep) -> bool:
        """A test may fail only if it is tolerated in the change too. Otherwise the change edited its failure away."""
        if old.passed or after[old.command].passed:
            return old.passed
        # The command was found fit to compare when it was tolerated.
        with_base, with_change = (comparison.compare(runs[old.command], old, []) for runs in (before, after))
        return with_base.breaks_nothing and not with_change.new

    for check in proof.checks:
        if old := tests.get(command := check["command"]):
            deciding, files = _deciding_run(old, partial(run, command), holds)
            check |= {"with_old_tests": deciding.ending, "changed_tests": clean(list(files.versions))}
            if not holds(deciding):
                check["changed_tests_diff"], proof.disputed[command] = clean(files.diff), files.versions


def _deciding_run(
    old: trees.OldTests, run: Callable[[str], CheckStep], holds: Callable[[CheckStep], bool]
) -> tuple[CheckStep, trees.Files]:
    """Return the run that decides, and the files in which its tree differs from the change."""
    for tree in old.alone:
        if holds(alone := run(tree)):
            break
    if holds(alone) and not old.named:
        return alone, old.put_back
    together = run(old.with_new_tests)
    if holds(alone) or old.needs_new_tests(alone.output):
        return together, old.put_back
    return alone, old.all_files if holds(together) else old.put_back


def _record(worker: Worker, proof: Proof) -> None:
    for check in proof.checks:
        if found := worker.state.checks(Phase.NEW_TESTS, proof.tree).get(check["command"]):
            check["new_tests_on_base"] = found.ending
        on_base = [check[run] for run in ("before", "new_tests_on_base", "after") if run in check]
        check["passed_on_base_too"] = proof.changed and all(run["exit_code"] == 0 for run in on_base)
    evidence = {"tree": proof.tree, "base_commit": worker.task.base_commit, "checks": proof.checks}
    if proof.checks or worker.state.files.last_write:
        worker.active.update(evidence=redact(evidence, worker.task.project_id) if proof.checks else None)


def _run(worker: Worker, phase: Phase, checks: list[str], tree: str, pack: bytes = b"", of: str = "") -> None:
    """Run checks and store their Steps, under the tree `of` if given."""
    for run in check_runs.run(worker, phase, checks, tree, pack) if checks else ():
        worker.store([replace(run, tree=of or tree)])
