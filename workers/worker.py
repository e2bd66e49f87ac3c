"""A Worker's state for one leased Task. It is rebuilt from the database for each lease."""

from collections.abc import Callable, Sequence
from concurrent.futures import Future
from functools import cached_property

from django.db import OperationalError, connection

from tasks import audiences, policy
from tasks.actions.execution import steps
from tasks.actions.execution.steps import Stored
from tasks.actions.governance.metering import Budget
from tasks.actions.governance.quotas import Payer
from tasks.actions.graphs import scheduler
from tasks.actions.tasks import inbox
from tasks.models import Project, Role
from tasks.steps import BaseStep, CheckStep, StepData, Usage
from workers import llm
from workers.context.transcript import Transcript
from workers.git.forges import Forges, Remote
from workers.git.mirrors import Mirror
from workers.leases import ActiveLease
from workers.llm import model_calls
from workers.run_state import RunState
from workers.workspace.check_copies import CheckCopies
from workers.workspace.lifecycle import Workspace


class Worker:
    def __init__(self, active: ActiveLease, forges: Forges) -> None:
        self.active, self.lease, self.task = active, active.lease, active.task
        history = steps.history(self.task.id) if self.task.last_step else []
        self.state, self.transcript = RunState(history), Transcript(history)
        self.forges, self.mirror = forges, Mirror(self.task.repo, forges.git_header)
        self.workspace = Workspace(active, self.state, self.mirror)
        self.check_copies = CheckCopies(self.task, self.workspace)
        # The run of the base's checks that goes on beside this lease's work.
        self.base_run: Future[dict[str, list[CheckStep]]] | None = None
        self._has_mail = True
        self.policy = active.policy
        self.budget = Budget(self.policy.quotas, Payer.of(self.task), self.lease)

    def store(self, new: Sequence[StepData], usage: Usage | None = None) -> None:
        try:
            stored = steps.append(self.lease, self.state.last_step, new, usage)
        except OperationalError:
            if connection.in_atomic_block:
                raise
            # A reply has been paid for, so try again on a new connection. Step numbers make a repeat harmless.
            stored = steps.append(self.lease, self.state.last_step, new, usage)
        if steps.model_calls(new, usage):
            self.active.clear_suspicion()
            self.task.model_calls += 1
        if usage:
            self.task.prompt_tokens += usage.prompt_tokens
            self.task.completion_tokens += usage.completion_tokens
        self._apply(stored)

    @property
    def has_open_graph(self) -> bool:
        return bool(self.state.children.exist or self.task.workflow_id) and scheduler.is_open(self.task.id)

    @cached_property
    def remote(self) -> Remote | None:
        return self.forges.remote_of(self.task)

    @property
    def may_open_pull_request(self) -> bool:
        return self.remote is not None and not (self.task.is_part or self.task.branch_only)

    @cached_property
    def forge_audience(self) -> str:
        """The audience of what the Task writes on its forge, or with no forge, the Task's own audience."""
        if self.remote is None:
            return self.task.audience
        return audiences.PUBLIC if self.forges.is_public(self.remote) else audiences.TEAM

    @property
    def forge_is_wider(self) -> bool:
        """Whether some readers of the Task's pull request may not read the conversation that it came from."""
        is_from_a_conversation = self.task.thread.private or bool((self.task.root or self.task).origin_id)
        return is_from_a_conversation and not audiences.may_read(self.forge_audience, self.task.audience)

    def move_to(self, base: BaseStep, tree: str, pack: bytes, also: Callable[[], None], head: str = "") -> None:
        """Make a commit the Task's base, and `tree` its files. `pack` has what that tree adds to the commit's.

        `also` runs in the same transaction. `head` is the model's latest commit on the new base, if any.
        """
        with self.workspace.replacing_files():
            self.active.update(base_commit=base.base_commit, evidence=None)
            self.store([base])
            self.workspace.checkpoints.start_chain(tree, pack, head)
            also()

    def read_inbox(self) -> None:
        if self._has_mail and (stored := inbox.take(self.lease)):
            self._apply(stored)

    def expect_mail(self) -> None:
        self._has_mail = True

    def _apply(self, stored: Stored) -> None:
        self.state.extend(stored.steps)
        self.transcript.extend(stored.steps)
        self._has_mail = stored.has_mail
        if stored.stamp != self.policy.stamp:
            self.reread_configuration()

    def reread_configuration(self) -> None:
        self.policy = policy.current()
        vars(self).pop("model", None)
        self.task.role = Role.objects.get(id=self.task.role_id)
        vars(self.task).pop("ancestors_roles", None)
        self.task.project = Project.objects.get(id=self.task.project_id)
        self.budget.follow(self.policy.quotas, Payer.of(self.task))

    @cached_property
    def model(self) -> llm.Model:
        return model_calls.model_for(
            self.policy, "worker", self.task.model or self.task.role.model, self.task.role.effort
        )
