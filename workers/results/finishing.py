"""Carry out `finish`: run the checks, then hand the work over, send it back to the model, or keep it if speculative."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from tasks import contracts
from tasks.actions.governance.approvals import Cause, Reach
from tasks.actions.tasks import inbox, outcomes
from tasks.errors import Refused
from tasks.models import Permission, PullRequest
from tasks.models.roles import Risk
from tasks.text.cleaning import clean
from tasks.text.redaction import redact
from workers import approvals, effects, permissions
from workers.context import prompts
from workers.executor.protocol import Refusal
from workers.git import pull_templates
from workers.git.changes import Change
from workers.git.sources import is_local
from workers.results import (
    child_merges,
    deliveries,
    handover,
    left_out,
    pull_requests,
    review,
    self_report,
    speculation,
    verification,
)
from workers.results.commit_messages import Words
from workers.results.verification import Proof
from workers.tool_results import ErrorClass, Result, ToolError
from workers.worker import Worker

MOST_FAILURES = 5

_NO_PULL_REQUEST = "Its model wrote no pull request, and the forge's readers may not all read the original request."


def finish(
    worker: Worker, words: Words, output: Any, given: self_report.SelfReport, gate_causes: Sequence[Cause]
) -> Result:
    task, summary = worker.task, words.body
    if worker.state.turn.has_failure:
        raise ToolError(ErrorClass.INPUT, prompts.say("finish_after_failure"))
    if task.workflow_id and output is None:
        output = dict(task.nodes.filter(group="", output__isnull=False).values_list("key", "output")) or None
    if worker.remote and pull_requests.pushed(worker):
        if task.branch_only:
            task.refresh_from_db(fields=["branch", "head_commit"])
            return _succeed(worker, verification.prove(worker), summary, output)
        return pull_requests.await_review(worker, summary, output)
    if worker.has_open_graph:
        raise ToolError(ErrorClass.INPUT, prompts.say("finish_before_children"))
    _require_messages_read(worker)
    try:
        contracts.validate("output", output, task.role.output, task.output_schema)
    except Refused as error:
        return refuse(worker, str(error))
    pull = pull_requests.merge_pushed_commits(worker) if worker.remote else None
    try:
        proof = verification.prove(worker)
    except Refusal as refusal:
        failed = Result(str(refusal), ErrorClass.of(refusal.code), {"checks": "failed"})
        return _failed_try(worker, failed, f"Its work could not be checked in {MOST_FAILURES} tries: {refusal}")
    if sent_back := send_back(worker, proof):
        return sent_back
    _require_messages_read(worker)
    if not_promoted := speculation.check_result(worker, proof, summary):
        return not_promoted
    report = redact(clean(given.stored(task, has_graph=worker.state.children.exist)), task.project_id)
    causes = [*gate_causes, *speculation.offer(worker)]
    if not (pull and pull.tree == proof.tree):  # The tree on the pull request has been reviewed already.
        if why := review.objection(worker, proof, summary, output):
            return refuse(worker, why)
        causes += review.causes(worker, proof, output, report)
    if report != task.account:
        worker.active.update(account=report)
    is_new = proof.tree != pull.tree if pull else proof.changed or (task.branch_only and bool(task.head_commit))
    if is_new and (push_causes := _causes_to_push(worker, pull)) is not None:
        if worker.forge_is_wider and not pull:
            failed = Result(prompts.say("write_for_the_public"), ErrorClass.INPUT, {"checks": "failed"})
            return _failed_try(worker, failed, _NO_PULL_REQUEST)
        if not (pull or task.branch_only) and (template := _unheeded_template(worker)):
            return Result(prompts.say("follow_the_template", path=template), ErrorClass.INPUT, {"template": template})
        pull_requests.push(worker, proof, pull, words, [*causes, *push_causes])
    if pull and task.events.filter(subject=pull.subject, bot=False).exists():
        causes += effects.causes_to_publish(worker)  # Its summary is the answer to the reviewers.
    if not (pull or task.is_part):
        causes += _causes_from_limits(worker, proof)
    approvals.require(worker, causes, proof.tree)
    if pull:
        return pull_requests.await_review(worker, summary, output)

    # If a child has checked out a pull request, those files are not work for its parent to merge.
    if task.is_part and worker.state.files.base_step == 1:
        child_merges.share_files(worker, proof.tree)
    if task.is_part:
        handover.store_artifacts(worker, proof.tree)
    else:
        handover.hand_over(worker, proof.tree, words)
    return _succeed(worker, proof, summary, output)


def _succeed(worker: Worker, proof: Proof, summary: str, output: Any) -> Result:
    summary = left_out.with_caveats(worker, summary)
    ending = {"result": summary, "output": output, "verified": proof.verified, "reason": proof.reason}
    ending |= deliveries.of_children(worker, summary, changed=proof.changed)
    data = {"checks": "passed" if proof.verified else None, "tree": proof.tree}
    return Result(prompts.say("accepted"), data=data, then=partial(outcomes.succeed, worker.lease, **ending))


def _causes_to_push(worker: Worker, pull: PullRequest | None) -> list[Cause] | None:
    """Return why a push needs approval, or None if there should be no push.

    A change that was requested on a channel becomes a pull request, even if the model did not open one.
    """
    task = worker.task
    files = worker.state.files
    reviews = files.base_step > 1 and not files.updated_from  # It has checked out someone else's work.
    if task.branch_only:
        # `hand_over` pushes to a local repository. Commit messages must not repeat a conversation to a wider forge.
        is_wanted = not (is_local(task.repo) or worker.forge_is_wider)
    else:
        is_wanted = task.pull_request or bool(task.origin_id)
    if not worker.remote or not (pull or (is_wanted and not reviews)):
        return None
    causes = []
    for role in dict.fromkeys(task.roles):
        rule = role.rule_for("open_pull_request", Risk.OUTWARD)
        ruling = permissions.evaluate(rule, lambda name: [pull_requests.branch_of(task)] if name == "branch" else [])
        if ruling.permission == Permission.DENY:
            return None
        if ruling.permission == Permission.APPROVE:
            causes.append(Cause(f"Pushing needs approval in the Role {role}.", Reach.GRANTABLE))
    return causes


def _unheeded_template(worker: Worker) -> str:
    """Return the pull request template's path, the first time that a model's summary would be used in its place."""
    task = worker.task
    if task.workflow_id or worker.model.constrained or task.steps.filter(data__data__has_key="template").exists():
        return ""
    paths = list(worker.mirror.entries(worker.mirror.fetch(task.base_commit)))
    return next(iter(pull_templates.find(paths)), "")


def _causes_from_limits(worker: Worker, proof: Proof) -> list[Cause]:
    project, base = worker.task.project, worker.state.files.base_tree
    if not proof.changed or (project.approve_lines is None and not project.approve_paths):
        return []
    with handover.repository_of(worker) as repository:
        paths, size = Change(repository, base, proof.tree).names, repository.changed_lines(base, proof.tree)
    return approvals.causes_for_change(worker, paths, size)


def _require_messages_read(worker: Worker) -> None:
    if inbox.is_spoken_to(worker.task.id):
        raise ToolError(ErrorClass.INPUT, prompts.say("finish_before_message"))


def send_back(worker: Worker, proof: Proof) -> Result | None:
    """Return the work to the model if a check failed, or once to say that git-ignored files will be left out."""
    if objection := left_out.objection(worker, proof.tree):
        if not objection.data.get("checks"):
            return objection
        handover.store_artifacts(worker, proof.tree)
        return _failed_try(worker, objection, f"Its work cannot be delivered. {objection.text.splitlines()[0]}")
    known = worker.state.files.known_ignored
    made = worker.workspace.checkpoints.ignored
    ignored = [
        path for path in made if not any(each == path or (path[-1] == "/" and each.startswith(path)) for each in known)
    ]
    said = prompts.say("ignored", paths=ignored) if ignored else ""
    if not proof.failed:
        text = prompts.say("finish_without", left_out=said)
        return Result(text, ErrorClass.INPUT, {"ignored": ignored}) if ignored else None
    tries_left = MOST_FAILURES - worker.state.tries.failed_finishes - 1
    text = prompts.say("checks_failed", checks=proof.failed, changed=proof.changed, tries_left=tries_left)
    if tries_left <= 0:
        handover.store_artifacts(worker, proof.tree)  # The person who takes over wants to see the attempt.
    reason = f"The check `{proof.failed[0]['command']}` still fails after {MOST_FAILURES} tries."
    data = {"checks": "failed", "tree": proof.tree, "ignored": ignored}
    return _failed_try(worker, Result(f"{said}\n{text}".strip(), data=data), reason)


def refuse(worker: Worker, why: str) -> Result:
    reason = f"Its result was sent back {MOST_FAILURES} times. The last reason: {why[:1000]}"
    return _failed_try(worker, Result(why, ErrorClass.INPUT, {"checks": "failed"}), reason)


def _failed_try(worker: Worker, failure: Result, reason: str) -> Result:
    """Return the failure. On the last allowed try, also escalate to a person with `reason`."""
    if worker.state.tries.failed_finishes + 1 < MOST_FAILURES:
        return failure
    return replace(failure, then=partial(outcomes.escalate, worker.lease, reason))
