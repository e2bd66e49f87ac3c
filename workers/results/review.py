"""Review a result beyond its checks: forbidden paths, conflicts, a reviewer model, and the need for approval."""

import hashlib
from typing import Any

from pydantic import BaseModel, ValidationError

from tasks.actions.governance.approvals import Cause, Reach
from tasks.actions.graphs import scheduler
from tasks.actions.routing.threads import title_of
from tasks.default_roles import REVIEWER
from tasks.graphs import conditions
from tasks.models import Node, Role, Task
from tasks.steps import CheckStep, Phase
from tasks.text import path_patterns
from tasks.text.redaction import hide_credentials
from tasks.text.templates import render
from workers import approvals, llm
from workers.context import prompts
from workers.errors import NeedsHuman
from workers.executor.inside.git import EMPTY_TREE
from workers.git.changes import Change
from workers.llm import model_calls
from workers.llm.schemas import function_schema
from workers.results import handover, self_report
from workers.results.harness import filenames
from workers.results.verification import Proof
from workers.worker import Worker

_REVIEW_TRIES = 3


class Review(BaseModel):
    passed: bool
    problems: list[str] = []


def objection(worker: Worker, proof: Proof, summary: str, output: Any) -> str:
    """Return why the work goes back to its model, or "" if it does not."""
    task, start, diff = worker.task, worker.state.files.start_tree, ""
    reviewed = task.review or (task.project.review and proof.changed and not task.is_part)
    has_merged = task.shared_commit or task.follows_id
    if proof.changed and (has_merged or task.project.forbid_paths or reviewed):
        with handover.repository_of(worker) as repository:
            change, patterns = Change(repository, start, proof.tree), task.project.forbid_paths
            named = change.names.items() if patterns else ()
            if forbidden := sorted(
                {path for name, path in named if any(path_patterns.matches(name, p) for p in patterns)}
            ):
                return prompts.say("forbidden_paths", paths=forbidden[:20])
            if has_merged and (marked := [path for path in repository.in_conflict(proof.tree) if path in change.paths]):
                return prompts.say("unresolved", paths=marked)
            if reviewed:
                diff = repository.diff(start, proof.tree)
    if reviewed and (problems := _review(worker, proof, summary, output, diff)):
        return prompts.say("review_failed", problems=problems)
    return ""


def causes(worker: Worker, proof: Proof, output: Any, report: dict[str, Any] | None) -> list[Cause]:
    """Return why the result needs a person's approval."""
    task = worker.task
    found = [] if _is_left_to_the_parent(worker, proof) else [_changed_tests(*each) for each in proof.disputed.items()]
    found += proof.waivers
    if not task.is_part and (disputes := self_report.contradictions(report)):
        found.append(Cause(prompts.say("contradictions", disputes=disputes)))
    if task.workflow_id and (undone := scheduler.unfinished(task.id)):
        found.append(Cause(f"These parts of its workflow did not succeed: {', '.join(undone[:20])}."))
    if task.approve or (task.parent_id and _node_needs_approval(task, output)):
        found.append(Cause("Its result needs a person's approval."))
    return found


def _changed_tests(command: str, files: dict[str, str]) -> Cause:
    text = (
        f"The check `{title_of(command, 200)}` passes only with its change to {approvals.listed(list(files))}, "
        "so the result is not verified."
    )
    return Cause(text, Reach.FAMILY, tuple(f"{command}\0{path}\0{version}" for path, version in files.items()))


def _is_left_to_the_parent(worker: Worker, proof: Proof) -> bool:
    """Say whether the parent will ask about changed tests in place of this child.

    A parent runs its children's checks with the base's tests, and asks once for all of them. It cannot do that for
    tests that its graph made, so a child that started from such tests asks for itself.
    """
    if not (worker.task.is_part and proof.disputed):
        return False
    with handover.repository_of(worker) as repository:
        inherited = repository.changed_paths(worker.state.files.base_tree, worker.state.files.start_tree)
    disputed = {path for files in proof.disputed.values() for path in files}
    is_on_base = worker.state.files.base_tree != EMPTY_TREE
    return is_on_base and not any(path in disputed or filenames.TEST.search(path) for path in inherited)


def _node_needs_approval(task: Task, output: Any) -> bool:
    """Evaluate the node's `approve` condition. One that cannot be evaluated counts as true."""
    node = Node.objects.filter(task=task).select_related("parent").first()
    if node is None or not (condition := node.spec.get("approve")):
        return False
    return conditions.evaluate(condition, scheduler.Graph(node.parent).known(node, output)) is not False


def _review(worker: Worker, proof: Proof, summary: str, output: Any, diff: str) -> str:
    """Return the reviewer's problems, or "". It sees the goal and the result, and none of the Worker's reasoning."""
    task = worker.task
    of = hashlib.sha256(repr((proof.tree, summary, output)).encode()).hexdigest()
    if of not in worker.state.reviews:
        role = Role.objects.filter(name=REVIEWER).first()
        model = model_calls.model_for(worker.policy, "worker", *((role.model, role.effort) if role else ()))
        task.refresh_from_db(fields=["understanding"])
        given = {"task": task, "role": role, "summary": summary, "output": output, "diff": diff, "proof": proof}
        text = hide_credentials(render("prompts/review.j2", **given, room=model.context_tokens // 4))
        tool = function_schema("review", prompts.say("review_tool"), Review)
        request = llm.Request("", [llm.Message.user(text)], [tool])
        for _ in range(_REVIEW_TRIES):
            reply, answered = model_calls.ask(model, request, worker.policy, worker.budget, alive=worker.active.check)
            try:
                review = Review.model_validate(reply.calls[0].arguments if reply.calls else {})
                break
            except ValidationError:
                continue
        else:
            raise NeedsHuman(
                f"The reviewer, {model.name}, gave no verdict in {_REVIEW_TRIES} tries. {reply.warning}".strip()
            )
        said = "\n".join(review.problems) or ("" if review.passed else "It gave no reason.")
        step = CheckStep(Phase.REVIEW, f"review by {answered.name}", proof.tree, int(not review.passed), said, of=of)
        worker.store([step], reply.usage)
    found = worker.state.reviews[of]
    return "" if found.passed else found.output
