"""Done means proved: the platform runs the checks on a fresh copy of the very tree that it will hand over."""

from functools import partial
from typing import Any

from tasks.actions import commands, leases, outcomes
from tasks.actions.commands import Ending
from tasks.actions.steps import Entry
from tasks.cleaning import clean
from tasks.models import Step
from workers import handover
from workers.context import prompts
from workers.tools.base import ErrorClass, Result, ToolError
from workers.worker import Worker

MOST_FAILURES = 5
CHECK_SECONDS = 1800


def finish(worker: Worker, summary: str, output: Any) -> Result:
    task, history = worker.task, worker.history
    if history.reply_has_failure:
        raise ToolError(ErrorClass.INPUT, prompts.say("finish_after_failure"))
    _hear_people_first(worker)

    commands.abandon(worker.lease)
    tree = worker.workspace.settle()
    changed = tree != history.base_tree
    checks = list(dict.fromkeys([*task.checks, *(task.project.checks if changed else [])]))
    evidence = _prove(worker, checks, tree) if checks else None
    leases.update(worker.lease, evidence=evidence)
    if failed := [check for check in evidence["checks"] if check["after"]["exit_code"] != 0] if evidence else []:
        return _send_back(worker, failed, tree, changed)

    _hear_people_first(worker)
    handover.hand_over(worker, tree, summary)
    if checks:
        reason = "Its checks passed."
    else:
        reason = "Unverified: it has no checks." if changed else "Unverified: it changed nothing, so no check ran."
    succeed = partial(
        outcomes.succeed, worker.lease, result=summary, output=output, verified=bool(checks), reason=reason
    )
    return Result(prompts.say("accepted"), data={"checks": "passed" if checks else None, "tree": tree}, then=succeed)


def _hear_people_first(worker: Worker) -> None:
    if outcomes.is_spoken_to(worker.task.id):
        raise ToolError(ErrorClass.INPUT, prompts.say("finish_before_message"))


def _send_back(worker: Worker, failed: list[dict[str, Any]], tree: str, changed: bool) -> Result:
    tries_left = MOST_FAILURES - worker.history.failed_finishes - 1
    text = prompts.say("checks_failed", checks=failed, changed=changed, tries_left=tries_left)
    data = {"checks": "failed", "tree": tree}
    if tries_left > 0:
        return Result(text, data=data)
    handover.hand_over(worker, tree, None)  # The person who takes over wants to see the attempt.
    reason = f"The check `{failed[0]['command']}` still fails after {MOST_FAILURES} tries."
    return Result(text, data=data, then=partial(outcomes.escalate, worker.lease, reason))


def _prove(worker: Worker, checks: list[str], tree: str) -> dict[str, Any]:
    """Run each check on the base commit, once for the whole Task, and on `tree`."""
    history = worker.history
    if tree != history.base_tree and (missing := [check for check in checks if check not in history.checks_on_base]):
        _run(worker, "before", missing, history.base_tree)
    after = _run(worker, "after", checks, tree)
    before = after if tree == history.base_tree else history.checks_on_base
    return {
        "tree": tree,
        "base_commit": worker.task.base_commit,
        "checks": [{"command": c, "before": _ending(before[c]), "after": _ending(after[c])} for c in checks],
    }


def _run(worker: Worker, phase: str, checks: list[str], tree: str) -> dict[str, dict[str, Any]]:
    found = {}
    for command, ending in zip(checks, worker.workspace.run_checks(tree, checks, CHECK_SECONDS), strict=True):
        found[command] = clean({"phase": phase, "command": command, "tree": tree, **vars(ending)})
        worker.store([Entry(Step.Kind.CHECK, found[command])])
    return found


def _ending(check: dict[str, Any]) -> dict[str, Any]:
    return {name: check[name] for name in vars(Ending())}
