"""From an Event to the Worker's model call: by a Subscription, and through a Router that takes 0.2 s."""

import queue
import random
import time
import uuid
from collections.abc import Iterator

from benchmarks.results import PRODUCT, Results, Run, Target, percentile
from benchmarks.sides import Options, Product, product, wait_until
from tests.scripted_model import Reply, Request, call, route_all

ROUTER_SECONDS = 0.2
ROUTED = "through the Router"
P50, P95 = "p50, ms", "p95, ms"
PLOTTED: list[str] = []


def measure(options: Options) -> Iterator[Run]:
    with product() as side:
        for _ in range(options.runs):
            for way, delays in one_task(side, 4 if options.quick else 30).items():
                yield way, {P50: percentile(delays, 50), P95: percentile(delays, 95)}


def one_task(side: Product, events: int) -> dict[str, list[float]]:
    calls: queue.Queue[Request] = queue.Queue()

    def worker(request: Request) -> Reply:
        calls.put(request)
        return call("wait")

    def router(request: Request) -> Reply:
        time.sleep(ROUTER_SECONDS)
        return route_all("forward", task=task)(request)

    def delay(**fields: object) -> float:
        status = "SELECT status FROM tasks_task WHERE id = %s"
        wait_until("the Task to wait", lambda: side.value(status, task) == "waiting_input", every=0.02)
        time.sleep(random.uniform(0, 0.1))  # so as not to fall in step with beat
        key, sent = uuid.uuid4().hex[:8], time.monotonic()
        side.post("events/", key=key, text=f"Please see remark {key} too.", **fields)
        request = calls.get(timeout=60)
        assert key in request.last, request.last
        return (request.arrived - sent) * 1000

    subject = f"review:{uuid.uuid4().hex}"
    task, side.model.fallback = side.stack.task(worker, subscribe=[subject])["id"], router
    calls.get(timeout=60)
    # The first pair only warms the two ways up.
    _, *pairs = [(delay(subject=subject), delay(conversation=subject, addressed=True)) for _ in range(events + 1)]
    side.post(f"tasks/{task}/cancel/")
    return {PRODUCT: [direct for direct, _ in pairs], ROUTED: [routed for _, routed in pairs]}


def targets(results: Results) -> list[Target]:
    return [
        Target("a subscribed Event, at p95", results.of(P95), "under", 100, " ms"),
        Target("against the Router's way, at p50", results.against(ROUTED, P50), "at most", 1 / 3, "×"),
    ]
