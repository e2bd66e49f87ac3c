"""What `finish` does: prove the work, then hand it over, send it back, or keep it for someone to ask."""

from functools import partial
from typing import Any

from tasks.actions import outcomes
from workers import handover, speculation, verification
from workers.context import prompts
from workers.tools.base import ErrorClass, Result, ToolError
from workers.verification import Proof
from workers.worker import Worker

MOST_FAILURES = 5


def finish(worker: Worker, summary: str, output: Any) -> Result:
    if worker.history.reply_has_failure:
        raise ToolError(ErrorClass.INPUT, prompts.say("finish_after_failure"))
    _hear_messages_first(worker)
    proof = verification.prove(worker)
    if proof.failed:
        return send_back(worker, proof)
    _hear_messages_first(worker)
    if unwanted := speculation.judge(worker, proof, summary):
        return unwanted

    handover.hand_over(worker, proof.tree, summary)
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


def _hear_messages_first(worker: Worker) -> None:
    if outcomes.is_spoken_to(worker.task.id):
        raise ToolError(ErrorClass.INPUT, prompts.say("finish_before_message"))


def send_back(worker: Worker, proof: Proof) -> Result:
    tries_left = MOST_FAILURES - worker.history.failed_finishes - 1
    text = prompts.say("checks_failed", checks=proof.failed, changed=proof.changed, tries_left=tries_left)
    data = {"checks": "failed", "tree": proof.tree}
    if tries_left > 0:
        return Result(text, data=data)
    handover.hand_over(worker, proof.tree, None)  # The person who takes over wants to see the attempt.
    reason = f"The check `{proof.failed[0]['command']}` still fails after {MOST_FAILURES} tries."
    return Result(text, data=data, then=partial(outcomes.escalate, worker.lease, reason))
