"""Reaching a Task's executor: choosing one, calling it, and noticing that it is lost."""

import http.client
import time
from contextlib import closing
from dataclasses import dataclass
from typing import Any
from urllib.parse import urlsplit

from django.conf import settings

from tasks.actions import executors, leases
from tasks.errors import LeaseLost
from tasks.models import Executor, Isolation, Task
from workers.errors import ExecutorAway, NeedsHuman
from workers.executor import protocol
from workers.executor.protocol import Refusal, Spec
from workers.leases import Hold
from workers.repositories import is_local

PATIENCE_SECONDS = 8  # Long enough for a restart. After that, the Task waits with no thread held.
ANSWER_SECONDS = 120


@dataclass(frozen=True)
class Answer:
    result: dict[str, Any] | None  # None while the work goes on.
    payload: bytes


class Line:
    """One lease's requests to its Task's executor."""

    def __init__(self, hold: Hold) -> None:
        self._hold = hold
        self._executor: Executor | None = None
        # Whether the Task has moved to an executor on which it has not yet opened its workspace.
        self.moved = False
        # The ids of requests that an executor may have acted on without our hearing of it.
        self.unconfirmed: set[str] = set()

    def send(
        self, op: str, id: str, arguments: dict[str, Any], *, workspace: str, wait: float = 0, payload: bytes = b""
    ) -> Answer:
        deadline = time.monotonic() + PATIENCE_SECONDS
        while True:
            try:
                executor = self._executor = self._executor or self._choose()
                if self.moved and op not in ("upload", "open"):
                    raise Refusal(protocol.NO_WORKSPACE, "The Task's files are not on this executor.")
                request = {
                    "version": protocol.VERSION,
                    "task": self._hold.task.id,
                    "fence": self._hold.lease.fence,
                    "op": op,
                    "id": id,
                    "arguments": arguments,
                    "workspace": workspace,
                    "wait": wait,
                    "spec": vars(_spec(self._hold.task, executor)),
                }
                self._hold.before_waiting()
                return self._understand(*protocol.unpack(_post(executor, protocol.pack(request, payload))))
            except (OSError, http.client.HTTPException, ExecutorAway) as error:
                if not isinstance(error, ConnectionRefusedError | ExecutorAway):
                    self.unconfirmed.add(id)
                if time.monotonic() > deadline:
                    raise ExecutorAway("No executor answers; the Task goes on when one does.") from error
            self._executor = None
            self._hold.before_waiting()
            time.sleep(0.2)

    def _understand(self, answer: dict[str, Any], payload: bytes) -> Answer:
        match answer.get("refused"):
            case None:
                return Answer(answer.get("result"), payload)
            case protocol.OLD_FENCE:
                raise LeaseLost(self._hold.lease)
            case protocol.CANNOT_SERVE:
                raise NeedsHuman(answer["message"])
        raise Refusal(answer["refused"], answer["message"])

    def _choose(self) -> Executor:
        """The Task's own executor, unless that has fallen silent or will not do, and another will."""
        task = self._hold.task
        least = Isolation.NONE if task.no_sandbox else task.project.isolation
        present = list(executors.present().order_by("?"))
        fit = [executor for executor in present if Isolation(executor.isolation).satisfies(least)]
        if own := next((executor for executor in fit if executor.name == task.executor_id), None):
            return own
        if fit:
            leases.update(self._hold.lease, executor=fit[0])
            task.executor_id, self.moved = fit[0].name, True
            return fit[0]
        # Its silence may only mean that web is down.
        own = Executor.objects.filter(name=task.executor_id or "").first()
        if own and Isolation(own.isolation).satisfies(least):
            return own
        if present:
            raise NeedsHuman(present[0].problem or f"No executor gives the isolation ({least}) that its Project needs.")
        raise ExecutorAway


def mount_of(task: Task) -> str:
    """At the checkout's own path, an editable install finds the Task's code where it expects the person's."""
    return task.repo if task.toolchain and is_local(task.repo) else Spec.mount


def _spec(task: Task, executor: Executor) -> Spec:
    project, toolchain = task.project, task.toolchain
    return Spec(
        sandboxed=not task.no_sandbox and executor.isolation == Isolation.BUBBLEWRAP,
        base=task.base_commit,
        network=task.has_network,
        mount=mount_of(task),
        path=toolchain.get("path", []),
        lend=toolchain.get("lend", []),
        imports=toolchain.get("imports", []),
        env={**toolchain.get("env", {}), **project.env},
        services=project.services,
        memory_mb=project.memory_mb,
        processes=project.processes,
    )


def _connect(executor: Executor, seconds: float) -> closing[http.client.HTTPConnection]:
    return closing(http.client.HTTPConnection(urlsplit(executor.url).netloc, timeout=seconds))


def _post(executor: Executor, body: bytes) -> bytes:
    with _connect(executor, ANSWER_SECONDS) as connection:
        connection.request("POST", "/", body, {"Authorization": f"Bearer {settings.EXECUTOR_TOKEN}"})
        response = connection.getresponse()
        if response.status != http.HTTPStatus.OK:
            raise NeedsHuman(
                f"The executor {executor.name} answered {response.status} {response.reason}; "
                "check that it has the Workers' SUPERAGENT_EXECUTOR_TOKEN."
            )
        return response.read()


def give_up_on_the_lost() -> None:
    """An executor that cannot report may still be at work, so it is asked before its Commands are given up."""
    for executor in executors.silent_with_commands():
        try:
            with _connect(executor, 3) as connection:
                connection.request("GET", "/healthz")
                connection.getresponse()
        except (OSError, http.client.HTTPException):
            executors.give_up_on(executor)
