"""The work that goes on under the faults: the kinds of errand, the model's part in them, and the people's."""

import base64
import hmac
import itertools
import json
import random
import re
import threading
import time
import uuid
from collections import deque
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import partial

import httpx2

from tests.chaos.witness import Witness
from tests.chaos.world import PATIENCE_SECONDS, REPO, SECRET, World
from tests.scripted_model import Request, call, finish, route, say

# Posted to the API, and comments twice on the forge.
API = "api"
# Said in the chat and started by the Router. It asks a question there, and is answered.
CHAT = "chat"
# An issue on the forge, started by a Rule. It opens a pull request, which is merged.
ISSUE = "issue"
# Posted to the API. Its plan has two parts side by side and one after them, and the merge becomes a pull request.
GRAPH = "graph"
KINDS = (API, CHAT, GRAPH, ISSUE, CHAT, API, CHAT, ISSUE)
# Shorter ones, for the soak and for a fault that needs only a request.
# The first two need no workspace: one is posted to the API, and one is said in the chat.
NOTE, QUESTION = "note", "question"
# Posted to the API. One command changes a file, and the change is checked and handed over.
EDIT = "edit"
# The same, but its person cancels it when it asks a question.
DROPPED = "dropped"
IN_THE_CHAT = (CHAT, QUESTION)
# Each part of a graph, and those that it comes after.
PARTS = {"left": [], "right": [], "last": ["left", "right"]}
NOTICE_BOARDS = 8
# A Task is set aside for this by design, as nothing shows that it did not kill those Workers.
SET_ASIDE = "Its Worker died"

_GOAL = re.compile(r"Do job \w{12}\.")


def goal_in(text: str) -> str:
    """A Task's own goal comes before any other that it is told of."""
    return found[0] if (found := _GOAL.search(text)) else ""


def _new_goal() -> str:
    return f"Do job {uuid.uuid4().hex[:12]}."


@dataclass
class Errand:
    kind: str
    name: str
    seed: float
    thinking_seconds: float
    role: str
    witness: Witness | None
    goal: str = field(default_factory=_new_goal)
    # A graph's parts, by their goals.
    parts: dict[str, str] = field(default_factory=dict)
    issue: int = 0
    # What its person has done, so that they do it once.
    did: set[str] = field(default_factory=set)
    asked_turns: set[tuple[str, int]] = field(default_factory=set)

    def words(self, what: str) -> str:
        """A text that nothing else in the run holds."""
        return f"[{what} of {self.name}]"

    def file(self, part: str) -> str:
        return f"{self.name}-{part}.txt"

    def plan(self, turn: int) -> list[tuple[str, dict]]:
        chance = random.Random(self.seed)

        def command():
            # Each stored reply writes a line of its own, so one that is there twice ran twice.
            seconds = chance.choice([0, 0, 0, 0.5, 1, 1, 2, 5]) if self.thinking_seconds > 1 else 0
            shown = f"{self.name}.log" + " deps/prepared" * (self.kind != CHAT)
            told = self.witness.command(f"turn {turn} of {self.name}") if self.witness else ""
            return "shell", {"command": f"{told}echo turn-{turn} >> {self.name}.log; sleep {seconds}; cat {shown}"}

        def comment(what):
            return "comment", {"number": chance.randint(1, NOTICE_BOARDS), "text": self.words(what)}

        approved = "write_file", {"path": f"{self.name}.txt", "content": "Approved.\n"}
        question = "ask", {"question": self.words("question")}
        if self.kind == API:
            return [command(), comment("first comment"), approved, command(), comment("second comment"), command()]
        if self.kind == CHAT:
            return [command(), question, command(), approved, command()]
        if self.kind == ISSUE:
            return [command(), command(), self._pull_request()]
        note = "report", {"text": self.words("note")}
        return {NOTE: [note], QUESTION: [], EDIT: [command()], DROPPED: [command(), question]}[self.kind]

    def reply(self, request: Request):
        """It follows from the request alone, so it is right however often it is asked for."""
        if request.results.count("started: it goes on as") > request.results.count("The command of "):
            return call("wait")
        results = request.tool_results
        tool, text = results[-1] if results else ("", "")
        if "No space left" in text:
            return call("wait", seconds=3)
        if part := self.parts.get(goal_in(request.heard)):
            return finish(self.words(part)) if _has_written(tool, text) else self._write(part)
        if self.kind == GRAPH:
            return self._lead_graph(request, results)
        done, plan = 0, self.plan(request.turns)
        for each in results:
            done += done < len(plan) and each[0] == plan[done][0] and _went_through(*each)
        if done >= len(plan):
            return finish(self.words("result"))
        # A pull request is refused if the commands' changes were lost with a disk, so it makes one again.
        name, arguments = plan[0 if tool == plan[done][0] == "open_pull_request" else done]
        return call(name, **arguments)

    def think(self, request: Request):
        """A call that is made again is answered at once, so that a recovery's time is the platform's own."""
        if (turn := (goal_in(request.heard), request.turns)) not in self.asked_turns:
            self.asked_turns.add(turn)
            time.sleep(random.Random(self.seed + request.turns).uniform(0, self.thinking_seconds))
        return self.reply(request)

    def _lead_graph(self, request: Request, results: list[tuple[str, str]]):
        done = {tool for tool, text in results if _went_through(tool, text)}
        if "plan" not in done:
            return self._plan_parts() if results and _has_written(*results[-1]) else self._write("start")
        if "Your children's changes are now in your workspace" not in request.results:
            return call("wait")
        name, arguments = self._pull_request()
        return finish(self.words("result")) if name in done else call(name, **arguments)

    def _plan_parts(self):
        """Each part's check needs its own file, its parent's, and those of the parts before it."""
        nodes = []
        for goal, part in self.parts.items():
            check = " && ".join(f"test -s {self.file(each)}" for each in ["start", *PARTS[part], part])
            nodes.append({"id": part, "goal": goal, "after": PARTS[part], "checks": [check]})
        return call("plan", tasks=nodes)

    def _write(self, part: str):
        return call("shell", command=f"echo '{self.words(part)}' > {self.file(part)} && cat deps/prepared")

    def _pull_request(self) -> tuple[str, dict]:
        return "open_pull_request", {"title": self.words("pull request"), "body": "Done."}


def _has_written(tool: str, result: str) -> bool:
    return tool == "shell" and "[exit code 0]" in result


def _went_through(tool: str, result: str) -> bool:
    """Like a model, it tries again what failed. A command that was interrupted is left at that."""
    if tool == "open_pull_request":
        return "It is pushed" in result
    return tool == "shell" or (tool not in ("wait", "finish") and "Error (" not in result)


class People:
    """They act through the API and the hooks, send again what got no answer, and send some things twice anyway."""

    def __init__(self, world: World, seed: int, thinking_seconds: float) -> None:
        self.errands: list[Errand] = []
        # By each goal, those of a graph's parts too.
        self._by_goal: dict[str, Errand] = {}
        # The keys of the chat's Events, and the Tasks, that the platform said it had stored.
        self.accepted_events: set[str] = set()
        self.accepted_tasks: set[str] = set()
        self.resumed = 0
        self._world, self._seed, self._thinking_seconds = world, seed, thinking_seconds
        self._kinds = itertools.cycle(KINDS)
        self._lock = threading.Lock()
        self._hands = ThreadPoolExecutor(16)
        self._doing: deque[Future] = deque()
        self._leaving = threading.Event()

    def __enter__(self):
        world, github = self._world, self._world.github
        for number in range(NOTICE_BOARDS):
            github.open_issue(REPO, f"Notice board {number}")
        self._hooks_sent = len(github.hooks)
        for model in world.models.values():
            model.fallback = lambda request: world.at_model(request, partial(self._script, request))
        self._watching = self._hands.submit(self._watch)
        return self

    def __exit__(self, *_) -> None:
        self._leaving.set()
        self._hands.shutdown(cancel_futures=True)

    def start(self, kind: str = "") -> None:
        with self._lock:
            number = len(self.errands)
            chance = random.Random(f"{self._seed} {number}")
            kind, role = kind or next(self._kinds), chance.choice(self._world.apis)
            errand = Errand(
                kind, f"errand-{number}", chance.random(), self._thinking_seconds, role, self._world.witness
            )
            errand.parts = {_new_goal(): part for part in PARTS if kind == GRAPH}
            self._by_goal |= dict.fromkeys([errand.goal, *errand.parts], errand)
            self.errands.append(errand)
        if errand.kind == ISSUE:
            errand.issue = self._world.github.open_issue(REPO, errand.goal, f"It is done by the Role {role}.")
        elif errand.kind in IN_THE_CHAT:
            self._do(self._say, errand, "request", errand.goal)
        else:
            self._do(self._post_task, errand)

    def are_idle(self) -> bool:
        """Raises what went wrong for any of them."""
        while self._doing and self._doing[0].done():
            self._doing.popleft().result()
        if self._watching.done():
            self._watching.result()
        return self._hooks_sent == len(self._world.github.hooks) and not self._doing

    def _script(self, request: Request):
        if request.tools == ["route"]:
            return route(*map(self._decide, request.batch["events"]))
        return self._by_goal[goal_in(request.heard)].think(request) if "finish" in request.tools else say("OK")

    def _decide(self, event: dict) -> dict:
        """The Router starts what is said to it."""
        if errand := self._by_goal.get(goal_in(event["text"])):
            return {"events": [event["id"]], "action": "start", "role": errand.role, "confidence": 1}
        return {"events": [event["id"]], "action": "ignore"}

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
                self._attend_to(task, self._by_goal[goal_in(task.goal)])

    def _attend_to(self, task, errand: Errand) -> None:
        def first(what):
            return what not in errand.did and not errand.did.add(what)

        if task.approval and first(task.approval):
            self._do(self._call, f"approvals/{task.approval}/decision/", {"decision": "approve"}, 409)
        elif task.waiting_for == "person" and errand.kind == DROPPED:
            if first("cancel"):
                self._do(self._call, f"tasks/{task.id}/cancel/", {}, 409)
        elif task.waiting_for == "person" and first("answer"):
            self._do(self._say, errand, "answer", errand.words("answer"))
        elif task.waiting_for == "event" and task.pull and first("merge"):
            self._world.github.merge(REPO, task.pull)
        elif task.status == "needs_human" and task.reason.startswith(SET_ASIDE) and first(f"resume {task[:2]}"):
            self.resumed += 1
            self._do(self._call, f"tasks/{task.id}/resume/", {}, 409)

    def _post_task(self, errand: Errand) -> None:
        project = "desk" if errand.kind == NOTE else "shop"
        body = {"goal": errand.goal, "project": project, "role": errand.role, "idempotency_key": errand.name}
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
