"""The stack under test, and the models and services around it, whose next request can be caught."""

import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

import psycopg
from psycopg.rows import namedtuple_row

from superagent.stack.home import Home
from superagent.stack.status import Process, Status
from tests.chaos.witness import Witness
from tests.scripted_model import NAME
from tests.stack import Stack, until
from tests.stand_ins import providers
from tests.stand_ins.github import GitHubStandIn
from tests.stand_ins.serving import Reply, serve

PATIENCE_SECONDS = 150
REPO = "acme/shop"
SECRET = "a-secret-for-the-chat"
# Each run of it leaves a name of its own, which the errands' commands print.
SETUP = "mkdir -p deps && echo environment-$RANDOM$RANDOM > deps/prepared"
# It passes on every tree, if it has its environment and room to write.
CHECK = "test -s deps/prepared && head -c 20000 /dev/zero > deps/checked"


# Checking each request against the SDKs' types would cost more than the product's whole step.
class _Responses(providers.Responses):
    read = providers.Responses.as_chat


class _Anthropic(providers.Anthropic):
    read = providers.Anthropic.as_chat


_PROVIDERS = {"responses": _Responses, "anthropic": _Anthropic}
EVERY_API = ("chat", *_PROVIDERS)


@dataclass
class Trap:
    matches: Callable
    answer: Callable
    sprung: Future


class Traps:
    """Stands before a service. `act()` is what the service would do with the request."""

    def __init__(self) -> None:
        self._set: list[Trap] = []
        self._lock = threading.Lock()

    def set(self, matches, answer, *, first: bool = False) -> Future:
        """Let `answer(request, act)` have the next request that matches."""
        with self._lock:
            self._set.insert(0 if first else len(self._set), trap := Trap(matches, answer, Future()))
        return trap.sprung

    def __call__(self, request, act):
        with self._lock:
            if trap := next((trap for trap in self._set if trap.matches(request)), None):
                self._set.remove(trap)
        if not trap:
            return act()
        trap.sprung.set_running_or_notify_cancel()
        try:
            reply = trap.answer(request, act)
        except Exception as error:
            trap.sprung.set_exception(error)
            raise
        trap.sprung.set_result(None)
        return reply


class World:
    """The forge can be asked whether something happened. The chat cannot, and keeps all that it is sent."""

    # Each has a model, and a Role of the same name that uses it.
    apis: tuple[str, ...] = ("chat",)
    # Commands report to it, if there is one.
    witness: Witness | None = None

    def __init__(self, folder: Path, python: Path | None = None) -> None:
        self.folder, self._python = folder, python
        self.at_model, self.at_forge, self.at_chat = Traps(), Traps(), Traps()
        self.chat: list[dict] = []
        self.closing = threading.Event()
        self._database: psycopg.Connection | None = None
        self._reading = threading.Lock()

    def __enter__(self):
        with ExitStack() as cleanup:
            self._start(cleanup)
            cleanup.callback(lambda: self._database and self._database.close())
            self.models = {"chat": self.stack.model}
            for api in self.apis[1:]:
                self.models[api] = _PROVIDERS[api]()
                cleanup.callback(self.models[api].close)
            self.github = cleanup.enter_context(GitHubStandIn(self.folder / "github"))
            self.github.intercept = self.at_forge
            chat = serve(lambda request: self.at_chat(request, lambda: self.chat.append(request.json) or Reply(200)))
            cleanup.callback(chat.server_close)
            cleanup.callback(chat.shutdown)
            self._configure(f"http://127.0.0.1:{chat.server_port}/in")
            self.ready()
            cleanup.callback(self.closing.set)
            self._cleanup = cleanup.pop_all()
        return self

    def __exit__(self, *_) -> None:
        self._cleanup.close()

    def _start(self, cleanup: ExitStack) -> None:
        """Start the platform, and set `stack` and `status`. tests/replicas starts it in another way."""
        self.stack = self._new_stack()
        self._up(cleanup)

    def _new_stack(self) -> Stack:
        # With the default of three minutes, a Worker would die before a silent model's deadline came.
        stack = Stack(self.folder / "stack", SUPERAGENT_MODEL_DEADLINES="15,60").migrated()
        stack.command[0] = str(self._python or stack.command[0])
        return stack

    def _up(self, cleanup: ExitStack) -> None:
        cleanup.enter_context(self.stack)
        self.status = Status.read(Home(self.stack.home))

    def _configure(self, chat_url: str) -> None:
        github = self.github
        tools = dict.fromkeys(["shell", "comment", "ask", "report", "plan", "wait", "finish"], "allow")
        tools |= {"write_file": "approve", "open_pull_request": "approve"}
        forge = {"api_url": github.api_url, "repos": [REPO], "token": github.token, "secret": github.secret, "poll": 0}
        repo = github.add_repo(REPO, {"README": "A shop.\n", ".gitignore": "deps/\n"})
        models = {api: self.models[api].entry(f"{NAME}-{api}") for api in self.apis[1:]}
        opened = {"channel": "forge", "kind": "issues.opened"}
        self.stack.apply(
            **({"models": list(models.values())} if models else {}),
            projects=[{"name": "shop", "repo": repo, "setup": SETUP, "checks": [CHECK]}, {"name": "desk"}],
            roles=[{"name": api, "tools": tools, "model": models.get(api, {}).get("name", "")} for api in self.apis],
            channels=[
                {"name": "forge", "kind": "github", "project": "shop", **forge},
                {"name": "chat", "kind": "webhook", "project": "desk", "secret": SECRET, "url": chat_url},
            ],
            rules=[
                {"name": api, "when": opened | {"text": f"by the Role {api}"}, "then": "start", "role": api}
                for api in self.apis
            ],
        )
        if self.witness:
            self.stack.apply(
                projects=[{"name": name, "hosts": [self.witness.address]} for name in ("shop", "desk")],
                roles=[{"name": api, "network": "packages"} for api in self.apis],
            )

    def processes(self) -> dict[str, Process | None]:
        return {each.name: each for each in Status.read(Home(self.stack.home)).processes}

    def ready(self, *names: str) -> None:
        """Wait for these processes, or else for all."""

        def are_ready():
            now = self.processes()
            return all((each := now.get(name)) and each.ready and each.find() for name in names or now)

        until(f"{', '.join(names) or 'every process'} to be ready", are_ready, PATIENCE_SECONDS)

    def rows(self, sql: str, *parameters) -> list:
        """Read the record, as soon as PostgreSQL answers."""
        deadline = time.monotonic() + PATIENCE_SECONDS
        while True:
            try:
                with self._reading:
                    if not self._database or self._database.closed:
                        url = self.status.database_url
                        self._database = psycopg.connect(url, autocommit=True, row_factory=namedtuple_row)
                        self._database.prepare_threshold = None  # It may be behind PgBouncer.
                    return self._database.execute(sql, parameters or None).fetchall()
            except psycopg.OperationalError:
                if time.monotonic() > deadline or self.closing.wait(0.2):
                    raise
