"""Mixed requests that arrive over time: the Router and its Workers, against one agent that delegates.

Every side gets the same requests at the same moments, and has its jobs done by the same Workers of the same stack.
Only the layer that faces people differs.
"""

import json
import queue
import random
import time
import uuid
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field

from benchmarks.results import PRODUCT, Results, Run, Target, percentile
from benchmarks.sides import Options, Product, product, read, wait_until
from tests.scripted_model import Reply, Request, finish, route, route_all

WAITS, EAGER = "one agent that waits", "one eager agent"
P50, P95, TOKENS = "completion p50, s", "completion p95, s", "prompt tokens, thousands"
PLOTTED = [P50, P95, TOKENS]
# The tool steps of a question, of a small job and of a large one, which come in equal numbers.
KINDS = (0, 2, 10)
DELEGATE = {
    "type": "function",
    "function": {
        "name": "delegate",
        "description": "Give a job to a sub-task.",
        "parameters": {"type": "object", "properties": {"goal": {"type": "string"}}},
    },
}
_TOLD = "SELECT min(extract(epoch FROM done_at))::float FROM tasks_effect WHERE strpos(payload->>'text', %s) > 0"


@dataclass
class Ask:
    due: float
    steps: int
    text: str = field(default_factory=lambda: f"Where do we stand with order {uuid.uuid4().hex[:12]}?")
    answer: str = field(default_factory=lambda: f"Here is answer {uuid.uuid4().hex[:12]}.")
    completed: float = 0


class Stream:
    """One run's requests to one side."""

    def __init__(self, side: Product, project: str, plan: list[tuple[float, int]], call_seconds: float) -> None:
        self.side, self.project, self.call_seconds = side, project, call_seconds
        self.asks = [Ask(due, steps) for due, steps in plan]
        self.tokens: list[int] = []
        self.finished: queue.Queue[Ask] = queue.Queue()
        for ask in self.asks:
            if ask.steps:
                ask.text = side.model.goal(lambda request, ask=ask: self._work(ask, request))

    def think(self, request: Request) -> None:
        self.tokens.append(request.tokens)
        time.sleep(self.call_seconds)

    def _work(self, ask: Ask, request: Request) -> Reply:
        self.think(request)
        if request.turns < ask.steps:
            return read(request)
        self.finished.put(ask)
        return finish(ask.answer)

    def figures(self) -> dict[str, float]:
        seconds = [ask.completed - ask.due for ask in self.asks]
        return {P50: percentile(seconds, 50), P95: percentile(seconds, 95), TOKENS: sum(self.tokens) / 1000}


def measure(options: Options) -> Iterator[Run]:
    """The runs mostly sleep, so all runs of all sides go on at the same time, each run in a Project of its own."""
    count, period, call_seconds = (6, 8, 0.5) if options.quick else (24, 120, 3)
    projects = tuple(f"run-{run}" for run in range(options.runs))
    with product(files=max(KINDS), projects=(*projects, "default")) as side:
        system, started, streams = routers_instructions(side), time.time() + 1, {}
        for project in projects:
            dice = random.Random(project)
            plan = sorted((started + dice.uniform(0, period), KINDS[n % len(KINDS)]) for n in range(count))
            for name in (PRODUCT, WAITS, EAGER) if options.peers else (PRODUCT,):
                streams[name, project] = Stream(side, project, plan, call_seconds)
        side.model.fallback = lambda request: router(streams[PRODUCT, request.batch["events"][0]["project"]], request)
        ways: dict[str, Callable[[Stream], None]] = {
            PRODUCT: two_layers,
            WAITS: lambda stream: one_agent(stream, system, waits=True),
            EAGER: lambda stream: one_agent(stream, system, waits=False),
        }
        with ThreadPoolExecutor(len(streams)) as threads:
            list(threads.map(lambda key: ways[key[0]](streams[key]), streams))
        wait_until("the Tasks to end", side.is_done)
    for (name, _), stream in streams.items():
        yield name, stream.figures()


def routers_instructions(side: Product) -> dict:
    side.model.fallback = route_all("ignore")
    side.post("events/", key="hello", text="Hello.", addressed=True)
    wait_until("the Router", lambda: side.value("SELECT verdict FROM tasks_event"))
    return side.model.requests[""][0].messages[0]


def router(stream: Stream, request: Request) -> Reply:
    def decision(event: dict) -> dict:
        ask = next(ask for ask in stream.asks if ask.text == event["text"])
        choice = {"action": "start", "goal": ask.text} if ask.steps else {"action": "reply", "text": ask.answer}
        return {"events": [event["id"]], "confidence": 1, **choice}

    stream.think(request)
    return route(*map(decision, request.batch["events"]))


def two_layers(stream: Stream) -> None:
    for n, ask in enumerate(stream.asks):
        time.sleep(max(0, ask.due - time.time()))
        where = {"project": stream.project, "conversation": f"{stream.project}-{n % 4}", "author": f"person-{n % 4}"}
        stream.side.post("events/", key=ask.answer, text=ask.text, addressed=True, **where)
    for ask in stream.asks:
        wait_until("an answer", lambda ask=ask: stream.side.value(_TOLD, ask.answer), every=1)
        ask.completed = stream.side.value(_TOLD, ask.answer)


def one_agent(stream: Stream, system: dict, *, waits: bool) -> None:
    """One history. Each call reads all that has arrived, answers the questions, passes on the results, and delegates
    the jobs to run side by side. If it `waits`, its next call comes when those have ended."""
    history, unread, results = [system], list(stream.asks), []
    while not all(ask.completed for ask in stream.asks):
        heard = [ask for ask in unread if ask.due <= time.time()]
        del unread[: len(heard)]
        results += [stream.finished.get() for _ in range(stream.finished.qsize())]
        if not (heard or results):
            assert time.time() < stream.asks[-1].due + 600, "A sub-task never ended."
            time.sleep(0.01)
            continue
        history += [{"role": "user", "content": text} for text in [a.answer for a in results] + [a.text for a in heard]]
        stream.think(Request({"messages": history, "tools": [DELEGATE]}))
        jobs, told = [ask for ask in heard if ask.steps], results + [ask for ask in heard if not ask.steps]
        for ask in told:
            ask.completed = time.time()
        calls = [{"name": "delegate", "arguments": json.dumps({"goal": ask.text})} for ask in jobs]
        history.append({"role": "assistant", "content": " ".join(ask.answer for ask in told), "tool_calls": calls})
        for ask in jobs:
            stream.side.post("tasks/", goal=ask.text)
        results = [stream.finished.get(timeout=600) for _ in jobs] if waits else []


def targets(results: Results) -> list[Target]:
    return [
        Target("completion p50, against one agent that waits", results.against(WAITS, P50), "at most", 0.6, "×"),
        Target("completion p95, likewise", results.against(WAITS, P95), "at most", 0.5, "×"),
        Target("prompt tokens, likewise", results.against(WAITS, TOKENS), "at most", 1.5, "×"),
        Target("completion p50, against one eager agent", results.against(EAGER, P50), unit="×"),
        Target("completion p95, likewise", results.against(EAGER, P95), unit="×"),
        Target("prompt tokens, likewise", results.against(EAGER, TOKENS), unit="×"),
    ]
