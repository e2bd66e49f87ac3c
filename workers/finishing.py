"""What `finish` does: prove the work, then hand it over, send it back, or keep it for someone to ask."""

from dataclasses import replace
from functools import partial
from typing import Any

from tasks import contracts
from tasks.actions import leases, outcomes
from tasks.actions.threads import title_of
from tasks.cleaning import clean
from tasks.errors import Refused
from tasks.models import Permission, PullRequest
from tasks.redaction import redact
from workers import (
    accounts,
    effects,
    handover,
    holding,
    judging,
    lines,
    permissions,
    pull_requests,
    speculation,
    verification,
)
from workers.context import prompts
from workers.errors import Held
from workers.executor.protocol import Refusal
from workers.tools.base import ErrorClass, Result, Risk, ToolError
from workers.verification import Proof
from workers.worker import Worker

MOST_FAILURES = 5

_UNOPENED = "It was asked for in private, and its model wrote no pull request fit for others to read."


def finish(worker: Worker, summary: str, output: Any, given: accounts.Account) -> Result:
    if worker.history.reply_has_failure:
        raise ToolError(ErrorClass.INPUT, prompts.say("finish_after_failure"))
    if worker.remote and effects.outcome(worker):
        return pull_requests.await_review(worker, summary)
    if worker.has_open_graph:
        raise ToolError(ErrorClass.INPUT, prompts.say("finish_before_children"))
    _hear_messages_first(worker)
    task = worker.task
    if task.workflow_id and output is None:
        output = dict(task.nodes.filter(group="", output__isnull=False).values_list("key", "output")) or None
    try:
        contracts.require_fit("output", output, task.role.output, task.output_schema)
    except Refused as misfit:
        return refuse(worker, str(misfit))
    pull = pull_requests.catch_up(worker) if worker.remote else None
    try:
        proof = verification.prove(worker)
    except Refusal as refusal:
        failed = Result(str(refusal), ErrorClass.of(refusal.code), {"checks": "failed"})
        return _bounded(worker, failed, f"Its work could not be checked in {MOST_FAILURES} tries: {refusal}")
    if proof.failed:
        return send_back(worker, proof)
    _hear_messages_first(worker)
    if unwanted := speculation.judge(worker, proof, summary):
        return unwanted
    account = redact(clean(given.stored(task, has_graph=worker.history.has_graph)), task.project_id)
    was_judged = pull and pull.tree == proof.tree
    if not was_judged and (why := judging.objection(worker, proof, summary, output, account)):
        return refuse(worker, why)
    if account != task.account:
        leases.update(worker.lease, account=account)
        task.account = account
    if (proof.tree != pull.tree if pull else proof.changed) and _may_push(worker, pull):
        if worker.task.thread.private and not pull:
            return _bounded(
                worker, Result(prompts.say("write_for_the_public"), ErrorClass.INPUT, {"checks": "failed"}), _UNOPENED
            )
        title = title_of((summary or "Follow the review") if pull else worker.task.goal, 72)
        pull_requests.push(worker, proof, pull, title, summary)
    if pull:
        return pull_requests.await_review(worker, summary)

    if not task.parent_id:
        _heed_the_projects_limits(worker, proof)
    elif worker.history.base_step == 1:  # A pull request that it has checked out is no work of its graph.
        lines.publish(worker, proof.tree)
    handover.hand_over(worker, proof.tree, None if task.parent_id else summary)
    verified = bool(proof.checks)
    if verified:
        reason = "Its checks passed."
    else:
        reason = (
            "Unverified: it has no checks." if proof.changed else "Unverified: it changed nothing, so no check ran."
        )
    succeed = partial(outcomes.succeed, worker.lease, result=summary, output=output, verified=verified, reason=reason)
    return Result(
        prompts.say("accepted"), data={"checks": "passed" if verified else None, "tree": proof.tree}, then=succeed
    )


def _may_push(worker: Worker, pull: PullRequest | None) -> bool:
    """A change that came from a channel is wanted as a pull request, also if the model did not think of opening one."""
    task = worker.task
    reviews = worker.history.base_step > 1  # It has checked out someone else's work.
    if not worker.remote or not (pull or ((task.pull_request or task.origin_id) and not reviews)):
        return False
    rule = task.role.rule_for("open_pull_request", Risk.OUTWARD)
    allowed = permissions.judge(rule, lambda name: [pull_requests.branch_of(task)] if name == "branch" else [])
    if allowed.permission == Permission.APPROVE:
        holding.require_approval(worker, Held(f"Pushing needs approval in the Role {task.role}.", grantable=True))
    return allowed.permission != Permission.DENY


def _heed_the_projects_limits(worker: Worker, proof: Proof) -> None:
    project, base = worker.task.project, worker.history.base_tree
    if not proof.changed or (project.approve_lines is None and not project.approve_paths):
        return
    packs = worker.workspace.checkpoints.packs()
    worker.hold.before_waiting()
    with handover.holding(worker.task, packs) as repository:
        paths, size = repository.changed_paths(base, proof.tree), repository.changed_lines(base, proof.tree)
    holding.require_change_approved(worker, paths, size)
    holding.require_files_as_shown(worker, proof.tree)


def _hear_messages_first(worker: Worker) -> None:
    if outcomes.is_spoken_to(worker.task.id):
        raise ToolError(ErrorClass.INPUT, prompts.say("finish_before_message"))


def send_back(worker: Worker, proof: Proof) -> Result:
    tries_left = MOST_FAILURES - worker.history.failed_finishes - 1
    text = prompts.say("checks_failed", checks=proof.failed, changed=proof.changed, tries_left=tries_left)
    if tries_left <= 0:
        handover.hand_over(worker, proof.tree, None)  # The person who takes over wants to see the attempt.
    reason = f"The check `{proof.failed[0]['command']}` still fails after {MOST_FAILURES} tries."
    return _bounded(worker, Result(text, data={"checks": "failed", "tree": proof.tree}), reason)


def refuse(worker: Worker, why: str) -> Result:
    reason = f"Its result was sent back {MOST_FAILURES} times, last for this: {why[:1000]}"
    return _bounded(worker, Result(why, ErrorClass.INPUT, {"checks": "failed"}), reason)


def _bounded(worker: Worker, failure: Result, reason: str) -> Result:
    if worker.history.failed_finishes + 1 < MOST_FAILURES:
        return failure
    return replace(failure, then=partial(outcomes.escalate, worker.lease, reason))
