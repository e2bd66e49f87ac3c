"""What a result must pass besides its commands: the rules, a reviewer with a fresh context, and a person."""

import hashlib
import re
from dataclasses import asdict
from typing import Any

from pydantic import BaseModel, ValidationError

from tasks.actions import graphs
from tasks.actions.steps import Entry, Spend
from tasks.built_ins import REVIEWER
from tasks.graphs import conditions
from tasks.models import Node, Role, Step, Task
from tasks.redaction import hide_credentials
from tasks.texts import render
from workers import accounts, calling, handover, holding, llm
from workers.context import prompts
from workers.errors import Held, NeedsHuman
from workers.executor.inside.checkouts import is_test
from workers.llm.schemas import function_schema
from workers.permissions import path_matches
from workers.repositories import Repository
from workers.verification import Proof
from workers.worker import Worker

_REVIEW_TRIES = 3
_TESTING = re.compile(r"\b(assert\w*|expect|should|require\.\w+|t\.(Error|Fatal)\w*|def test\w*|func Test\w*)\b")
_SKIPPING = re.compile(
    r"mark\.(skip|xfail)\b|unittest\.skip\b|\b(it|test|describe)\.(skip|only)\b|\bxit\(|@(Disabled|Ignore)\b"
)


class Review(BaseModel):
    passed: bool
    problems: list[str] = []


def objection(worker: Worker, proof: Proof, summary: str, output: Any, account: dict[str, Any] | None) -> str:
    """Why the work goes back to its model, if it does. What needs a person raises Held, with every cause in one."""
    task, causes, diff = worker.task, [], ""
    reviewed = task.review or (task.project.review and proof.changed and not task.parent_id)
    if proof.changed and (task.repo or task.line or task.project.forbid_paths or reviewed):
        start, packs = worker.history.start_tree, worker.workspace.checkpoints.packs()
        worker.hold.before_waiting()
        with handover.holding(task, packs) as repository:
            paths = repository.changed_paths(start, proof.tree)
            if forbidden := [p for p in paths if any(path_matches(p, each) for each in task.project.forbid_paths)]:
                return prompts.say("forbidden_paths", paths=forbidden[:20])
            if task.line and (marked := [path for path in repository.in_conflict(proof.tree) if path in paths]):
                return prompts.say("unresolved", paths=marked)
            # A parent answers for its children's changes, so that a person is asked once.
            if not task.parent_id and any(map(is_test, paths)) and (how := _weakened(repository, start, proof.tree)):
                causes.append(f"It weakens the tests: {how}.")
            if reviewed:
                diff = repository.diff(start, proof.tree, binary=False).decode(errors="replace")
    if reviewed and (problems := _review(worker, proof, summary, output, diff)):
        return prompts.say("review_failed", problems=problems)
    if not task.parent_id and (disputes := accounts.contradictions(account)):
        causes.append(prompts.say("contradictions", disputes=disputes))
    if task.workflow_id and (undone := graphs.unfinished(task.id)):
        causes.append(f"These parts of its workflow did not succeed: {', '.join(undone[:20])}.")
    if task.approve or (task.parent_id and _its_node_asks(task, output)):
        causes.append("Its result needs a person's approval.")
    if causes:
        holding.require_approval(worker, Held("\n".join(causes)))
        holding.require_files_as_shown(worker, proof.tree)
    return ""


def _weakened(repository: Repository, old: str, new: str) -> str:
    """It counts lines, so it notices tests that go or are skipped, and not an assertion that is made to say less."""
    lost = skips = 0
    in_a_test = False
    for line in repository.diff(old, new, binary=False).decode(errors="replace").split("\n"):
        if line.startswith("diff --git "):
            in_a_test = is_test(line.removeprefix("diff --git a/").partition(" b/")[0])
        elif in_a_test and line[:1] in ("+", "-") and not line.startswith(("+++ ", "--- ")):
            sign, code = 1 if line[0] == "-" else -1, line[1:].strip()
            if not code.startswith(("#", "//")):
                lost += sign * bool(_TESTING.search(code))
                skips -= sign * bool(_SKIPPING.search(code))
    found = [f"{lost} fewer lines of tests and assertions"] * (lost > 0) + [f"{skips} more skipped"] * (skips > 0)
    return " and ".join(found)


def _its_node_asks(task: Task, output: Any) -> bool:
    """A condition that cannot be judged asks too."""
    node = Node.objects.filter(task=task).select_related("parent").first()
    if node is None or not (condition := node.spec.get("approve")):
        return False
    return conditions.judge(condition, graphs.Graph(node.parent).known(node, output)) is not False


def _review(worker: Worker, proof: Proof, summary: str, output: Any, diff: str) -> str:
    """The reviewer sees the goal and the result, and none of the Worker's reasoning."""
    task = worker.task
    of = hashlib.sha256(repr((proof.tree, summary, output)).encode()).hexdigest()
    if of not in worker.history.reviews:
        role = Role.objects.filter(name=REVIEWER).first()
        model = calling.model_for(worker.policy, "worker", *((role.model, role.effort) if role else ()))
        task.refresh_from_db(fields=["understanding"])
        given = {"task": task, "role": role, "summary": summary, "output": output, "diff": diff, "proof": proof}
        text = hide_credentials(render("prompts/review.j2", **given, room=model.context_tokens // 4))
        tool = function_schema("review", prompts.say("review_tool"), Review)
        request = llm.Request("", [llm.Message.user(text)], [tool])
        for _ in range(_REVIEW_TRIES):
            reply, answered = calling.ask(model, request, worker.policy, worker.budget, alive=worker.hold.check)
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
        ending = {"exit_code": int(not review.passed), "output": said, "stopped": "", "seconds": 0}
        data = {"phase": "review", "command": f"review by {answered.name}", "tree": proof.tree, "of": of, **ending}
        worker.store([Entry(Step.Kind.CHECK, data)], Spend(**asdict(reply.usage)))
    found = worker.history.reviews[of]
    return found["output"] if found["exit_code"] else ""
