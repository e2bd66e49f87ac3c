"""300 Events a second for a minute, and an Event's latency at ten times the history."""

import http.client
import itertools
import json
import random
import statistics
import time
import uuid
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

from benchmarks.results import PRODUCT, Results, Run, Target, percentile, ratios
from benchmarks.sides import WORDS, Options, Product, product, wait_until
from tests.scripted_model import Reply, Request, route_all

RATE, SENDERS, AUTHORS, CONVERSATIONS, ROUTER_SECONDS = 300, 32, 100, 50, 6.4
# An Event is on time if it is accepted this soon after it was due.
GRACE_SECONDS = 1
HELD, REFUSED, LOST = "Events accepted a second", "Events refused", "Events accepted and not stored"
SHORT, LONG = "ms for one Event, with 10,000 before it", "ms for one Event, with 100,000 before it"
PLOTTED: list[str] = []


def measure(options: Options) -> Iterator[Run]:
    history, probes, seconds = (200, 20, 3) if options.quick else (10_000, 100, 60)
    with product() as short:
        add_history(short, history)
        with product() as long:
            add_history(long, history * 10)
            for _ in range(options.runs):
                yield PRODUCT, probe(short, long, probes)
        for _ in range(options.runs):
            yield PRODUCT, flood(short, seconds)


def connect(side: Product) -> closing[http.client.HTTPConnection]:
    """The standard library's client takes the least CPU from the stack."""
    return closing(http.client.HTTPConnection("127.0.0.1", side.stack.port, timeout=60))


def send(side: Product, line: http.client.HTTPConnection) -> str | None:
    """Post a line of talk, and return its key if it was accepted."""
    event = {
        "key": uuid.uuid4().hex,
        "text": " ".join(random.choices(WORDS.split(), k=30)),
        "author": f"person-{random.randrange(AUTHORS)}",
        "conversation": f"room-{random.randrange(CONVERSATIONS)}",
    }
    headers = {"Authorization": f"Bearer {side.stack.token}", "Content-Type": "application/json"}
    try:
        line.request("POST", "/api/v1/events/", json.dumps(event).encode(), headers)
        answer = line.getresponse()
        answer.read()
    except (OSError, http.client.HTTPException):
        line.close()
        return None
    return event["key"] if answer.status == 202 else None


def add_history(side: Product, count: int) -> None:
    """Copy a hundred Events that the Router has judged, each copy an hour older than the last."""

    def slow_router(request: Request) -> Reply:
        time.sleep(ROUTER_SECONDS)
        return route_all("ignore")(request)

    side.model.fallback = route_all("ignore")
    with connect(side) as line:
        assert all(send(side, line) for _ in range(100))
    wait_until("the Router", lambda: not side.value("SELECT count(*) FROM tasks_event WHERE NOT indexed"))
    older = {name: f"{name} - n * interval '1 hour'" for name in ("time", "created_at", "decided_at")}
    side.copy_rows("tasks_event", "true", count // 100 - 1, key="key || n", digest="md5(digest || n)", **older)
    side.database.execute("VACUUM ANALYZE")
    side.model.fallback = slow_router


def probe(short: Product, long: Product, count: int) -> dict[str, float]:
    def ms(side: Product, line: http.client.HTTPConnection) -> float:
        started = time.monotonic()
        assert send(side, line)
        return (time.monotonic() - started) * 1000

    with connect(short) as one, connect(long) as other:
        pairs = [(ms(short, one), ms(long, other)) for _ in range(count)]
    return dict(zip((SHORT, LONG), map(statistics.median, zip(*pairs, strict=True)), strict=True))


def flood(side: Product, seconds: int) -> dict[str, float]:
    # Each run starts with no backlog. Working it off would take the Router most of an hour.
    side.database.execute("UPDATE tasks_event SET verdict = 'ignored', indexed = true WHERE verdict IS NULL")
    side.database.execute("VACUUM ANALYZE tasks_event")
    numbers, started = itertools.count(), time.monotonic()
    end = started + seconds + GRACE_SECONDS
    sent: list[tuple[str | None, float, float]] = []

    def sender(_: int) -> None:
        with connect(side) as line:
            while (number := next(numbers)) < RATE * seconds and time.monotonic() < end:
                due = started + number / RATE
                time.sleep(max(0, due - time.monotonic()))
                sent.append((send(side, line), due, time.monotonic()))

    with ThreadPoolExecutor(SENDERS) as threads:
        list(threads.map(sender, range(SENDERS)))
    accepted = [key for key, _, _ in sent if key]
    delays = [(answered - due) * 1000 for _, due, answered in sent]
    stored = side.value("SELECT count(*) FROM tasks_event JOIN unnest(%s::text[]) AS sent (key) USING (key)", accepted)
    return {
        HELD: sum(bool(key) and answered <= end for key, _, answered in sent) / seconds,
        REFUSED: len(sent) - len(accepted),
        LOST: len(accepted) - stored,
        "ms from due to accepted, p50": percentile(delays, 50),
        "ms from due to accepted, p95": percentile(delays, 95),
    }


def targets(results: Results) -> list[Target]:
    lost = sum(results.of(LOST)) + sum(results.of(REFUSED))
    return [
        Target("Events a second, for a minute", results.of(HELD), "at least", RATE),
        Target("lost or refused, in all runs together", [lost], "at most", 0),
        Target("latency at ten times the history", ratios(results.of(LONG), results.of(SHORT)), "at most", 1.1, "×"),
    ]
