"""The work that goes on under the faults: three kinds of errand, the model's part in them, and the people's."""

import base64
import hmac
import json
import random
import threading
import time
import uuid
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import partial

import httpx2

from tests.chaos.world import PATIENCE_SECONDS, REPO, SECRET, World
from tests.scripted_model import Request, call, finish, route, say

# Posted to the API, and comments twice on the forge.
API = "api"
# Said in the chat and started by the Router. It asks a question there, and is answered.
CHAT = "chat"
# An issue on the forge, started by a Rule. It opens a pull request, which is merged.
ISSUE = "issue"
KINDS = (API, CHAT, API, CHAT, ISSUE)
NOTICE_BOARDS = 8
# A Task is set aside for this by design, as nothing shows that it did not kill those Workers.
SET_ASIDE = "Its Worker died"


@dataclass
class Errand:
    kind: str
    name: str
    seed: float
    thinking_seconds: float
    goal: str = ""
    issue: int = 0
    # What its person has done, so that they do it once.
    did: set[str] = field(default_factory=set)
    asked_turns: set[int] = field(default_factory=set)

    def words(self, what: str) -> str:
        """A text that nothing else in the run holds."""
        return f"[{what} of {self.name}]"

    def plan(self, turn: int) -> list[tuple[str, dict]]:
        chance = random.Random(self.seed)

        def command():
            # Each stored reply writes a line of its own, so one that is there twice ran twice.
            seconds = chance.choice([0, 0, 0, 0.5, 1, 1, 2, 5]) if self.thinking_seconds > 1 else 0
            return "shell", {"command": f"echo turn-{turn} >> {self.name}.log; sleep {seconds}; cat {self.name}.log"}

        def comment(what):
            return "comment", {"number": chance.randint(1, NOTICE_BOARDS), "text": self.words(what)}

        approved = "write_file", {"path": f"{self.name}.txt", "content": "Approved.\n"}
        if self.kind == API:
            return [command(), comment("first comment"), approved, command(), comment("second comment"), command()]
        if self.kind == CHAT:
            return [command(), ("ask", {"question": self.words("question")}), command(), approved, command()]
        return [command(), command(), ("open_pull_request", {"title": self.words("pull request"), "body": "Done."})]

    def reply(self, request: Request):
        """It follows from the request alone, so it is right however often it is asked for."""
        if request.heard.count("started: it goes on as") > request.heard.count("The command of "):
            return call("wait")
        made = {c["id"]: c["function"]["name"] for message in request.messages for c in message.get("tool_calls", [])}
        results = [(made[m["tool_call_id"]], m["content"]) for m in request.messages if m["role"] == "tool"]
        done = sum(_went_through(tool, text) for tool, text in results)
        plan = self.plan(request.turns)
        if done >= len(plan):
            return finish(self.words("result"))
        return call(plan[done][0], **plan[done][1])

    def think(self, request: Request):
        """A call that is made again is answered at once, so that a recovery's time is the platform's own."""
        if request.turns not in self.asked_turns:
            self.asked_turns.add(request.turns)
            time.sleep(random.Random(self.seed + request.turns).uniform(0, self.thinking_seconds))
        return self.reply(request)


def _went_through(tool: str, result: str) -> bool:
    """Like a model, it tries again what failed. A command that was interrupted is left at that."""
    if tool == "open_pull_request":
        return "It is pushed" in result
    return tool == "shell" or (tool not in ("wait", "finish") and "Error (" not in result)


def _others(request: Request):
    """The Router, which starts what is said to it, and the Watchdog's judge."""
    if request.tools == ["route"]:
        start = {"action": "start", "role": "careful", "confidence": 1}
        chosen = ((e["id"], start if "Do job" in e["text"] else {"action": "ignore"}) for e in request.batch["events"])
        return route(*({"events": [id], **decision} for id, decision in chosen))
    return call("verdict", state="progressing") if request.tools == ["verdict"] else say("OK")


class People:
    """They act through the API and the hooks, send again what got no answer, and send some things twice anyway."""

    def __init__(self, world: World, seed: int, thinking_seconds: float) -> None:
        self.errands: list[Errand] = []
        # The keys of the chat's Events, and the Tasks, that the platform said it had stored.
        self.accepted_events: set[str] = set()
        self.accepted_tasks: set[str] = set()
        self.resumed = 0
        self._world, self._seed, self._thinking_seconds = world, seed, thinking_seconds
        self._lock = threading.Lock()
        self._hands = ThreadPoolExecutor(16)
        self._doing: list[Future] = []
        self._leaving = threading.Event()

    def __enter__(self):
        world, github = self._world, self._world.github
        for number in range(NOTICE_BOARDS):
            github.open_issue(REPO, f"Notice board {number}")
        self._hooks_sent = len(github.hooks)
        world.stack.model.fallback = partial(self._script, None)
        self._watching = self._hands.submit(self._watch)
        return self

    def __exit__(self, *_) -> None:
        self._leaving.set()
        self._hands.shutdown(cancel_futures=True)

    def start(self, kind: str = "") -> None:
        with self._lock:
            number = len(self.errands)
            seed = random.Random(f"{self._seed} {number}").random()
            errand = Errand(kind or KINDS[number % len(KINDS)], f"errand-{number}", seed, self._thinking_seconds)
            errand.goal = self._world.stack.model.goal(partial(self._script, errand))
            self.errands.append(errand)
        if errand.kind == ISSUE:
            errand.issue = self._world.github.open_issue(REPO, errand.goal)
        elif errand.kind == CHAT:
            self._do(self._say, errand, "request", errand.goal)
        else:
            self._do(self._post_task, errand)

    def are_idle(self) -> bool:
        """Raises what went wrong for any of them."""
        for each in [self._watching, *self._doing]:
            if each.done():
                each.result()
        return self._hooks_sent == len(self._world.github.hooks) and all(each.done() for each in self._doing)

    def _script(self, errand: Errand | None, request: Request):
        script = errand.think if errand and "finish" in request.tools else _others
        return self._world.at_model(request, partial(script, request))

    def _do(self, action, *arguments) -> None:
        self._doing.append(self._hands.submit(action, *arguments))

    def _watch(self) -> None:
        world = self._world
        while not self._leaving.wait(0.5):
            for headers, body in world.github.hooks[self._hooks_sent :]:
                self._do(self._send, "/hooks/forge/", body, headers)
                self._hooks_sent += 1
            waiting = world.rows(
                "SELECT t.id, t.version, t.status, t.waiting_for, t.reason, t.goal, p.number AS pull, a.id AS approval "
                "FROM tasks_task t LEFT JOIN tasks_pullrequest p ON p.task_id = t.id "
                "LEFT JOIN tasks_approval a ON a.task_id = t.id AND a.status = 'pending' WHERE t.ended_at IS NULL"
            )
            for task in waiting:
                self._attend_to(task, next(errand for errand in self.errands if errand.goal in task.goal))

    def _attend_to(self, task, errand: Errand) -> None:
        def first(what):
            return what not in errand.did and not errand.did.add(what)

        if task.approval and first(task.approval):
            self._do(self._call, f"approvals/{task.approval}/decision/", {"decision": "approve"}, 409)
        elif task.waiting_for == "person" and first("answer"):
            self._do(self._say, errand, "answer", errand.words("answer"))
        elif task.waiting_for == "event" and task.pull and first("merge"):
            self._world.github.merge(REPO, task.pull)
        elif task.status == "needs_human" and task.reason.startswith(SET_ASIDE) and first(f"resume {task.version}"):
            self.resumed += 1
            self._do(self._call, f"tasks/{task.id}/resume/", {}, 409)

    def _post_task(self, errand: Errand) -> None:
        body = {"goal": errand.goal, "project": "shop", "role": "careful", "idempotency_key": errand.name}
        self.accepted_tasks.add(self._call("tasks/", body).json()["id"])

    def _say(self, errand: Errand, what: str, text: str) -> None:
        key, id, now = errand.words(what), uuid.uuid4().hex, str(int(time.time()))
        said = {"key": key, "text": text, "author": errand.name, "addressed": True}
        body = json.dumps(said | {"conversation": errand.name, "subject": f"chat:{errand.name}"}).encode()
        signed = base64.b64encode(hmac.digest(SECRET.encode(), f"{id}.{now}.".encode() + body, "sha256")).decode()
        headers = {"webhook-id": id, "webhook-timestamp": now, "webhook-signature": f"v1,{signed}"}
        self._send("/hooks/chat/", body, headers)
        self.accepted_events.add(key)

    def _call(self, route: str, body: dict, *also_fine: int) -> httpx2.Response:
        return self._send(f"/api/v1/{route}", json.dumps(body).encode(), {}, *also_fine)

    def _send(self, path: str, body: bytes, headers: dict[str, str], *also_fine: int) -> httpx2.Response:
        stack, deadline = self._world.stack, time.monotonic() + PATIENCE_SECONDS
        times = 2 if random.Random(body).random() < 0.2 and not path.endswith("/resume/") else 1
        while True:
            try:
                response = stack.api.post(
                    stack.url + path, content=body, headers=headers | {"Content-Type": "application/json"}
                )
            except httpx2.TransportError as error:
                trouble = repr(error)
            else:
                trouble = f"{response.status_code} {response.text[:300]}"
                assert not response.is_client_error or response.status_code in also_fine, f"{path}: {trouble}"
                if not response.is_server_error and not (times := times - 1):
                    return response
            assert time.monotonic() < deadline and not self._leaving.wait(0.3), f"{path} was never taken: {trouble}"
