"""Ask a model, the judge, whether a Task makes progress. It may be down or wrong, so nothing depends on it."""

import json
import logging
from dataclasses import replace
from typing import Literal

from pydantic import BaseModel, ValidationError

from tasks.actions import audit
from tasks.actions.governance.metering import Budget, OutOfQuota
from tasks.actions.governance.quotas import Payer
from tasks.actors import Actor
from tasks.models import Message, Task
from tasks.policy import Policy
from tasks.text.redaction import hide_credentials
from tasks.text.templates import render
from watchdog.recent_actions import RecentActions
from workers import llm
from workers.llm import model_calls
from workers.llm.schemas import function_schema

JUDGE = Actor("judge", is_platform=True)
SECONDS = 45
ACTIONS = 20
ADVICE_CHARACTERS = 500

logger = logging.getLogger(__name__)


class Verdict(BaseModel):
    state: Literal["progressing", "looping", "drifting"]
    advice: str | None = None


def ask(task: Task, recent: RecentActions, suspicion: str, policy: Policy) -> Verdict | None:
    """Return the judge's verdict, or None if there is no usable answer."""
    try:
        model = model_calls.model_for(policy, "watchdog")
        if model.constrained:
            return None  # A model that cannot call tools cannot judge their use, and is busy enough with the Tasks.
        model = replace(model, idle_seconds=SECONDS / 2, total_seconds=SECONDS / 2)
        digest = _digest(task, recent, suspicion)
        tool = function_schema("verdict", "Say how the Task is going.", Verdict)
        request = llm.Request(render("prompts/judge.j2"), [llm.Message.user(digest)], [tool])
        reply, model = model_calls.ask(model, request, policy, Budget(policy.quotas, Payer.of(task)), use_breaker=False)
    except (llm.ModelError, OutOfQuota) as error:
        logger.warning("The judge could not assess Task %s: %s", task.id, error)
        return None
    verdict = _read(reply)
    detail = {"project": task.project.name, "model": model.name, "usage": reply.usage.plain()}
    audit.record("judge.called", actor=JUDGE, task_id=task.id, state=verdict and verdict.state, **detail)
    return verdict


def _read(reply: llm.Reply) -> Verdict | None:
    try:
        verdict = Verdict.model_validate(next((c.arguments for c in reply.calls if c.name == "verdict"), {}))
    except ValidationError:
        return None
    return Verdict(state=verdict.state, advice=" ".join((verdict.advice or "").split())[:ADVICE_CHARACTERS])


def _ends(text: str, characters: int) -> str:
    return text if len(text) <= characters else f"{text[: characters // 2]} … {text[-characters // 2 :]}"


def _digest(task: Task, recent: RecentActions, suspicion: str) -> str:
    messages = task.inbox.filter(kind=Message.Kind.PERSON).order_by("-id").values_list("text", flat=True)[:5]
    digest = {
        "goal": _ends(hide_credentials(task.goal), 3000),
        "later_messages": [_ends(hide_credentials(text), 500) for text in reversed(messages)],
        "its_last_report": _ends(task.progress, 500),
        "actions": [
            {
                "call": f"{action.tool} {_ends(json.dumps(action.arguments, ensure_ascii=False), 300)}",
                "result": _ends(action.result, 400),
            }
            for action in list(recent.actions)[-ACTIONS:]
        ],
        "suspicion": suspicion or None,
    }
    return json.dumps(hide_credentials(digest), ensure_ascii=False)
