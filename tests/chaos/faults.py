"""Each kind of fault. It counts only once it has struck, with work in flight."""

import math
import random
import signal
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from functools import partial

import psutil
import redis

from superagent.stack.status import Process
from tests import scripted_model
from tests.chaos import history
from tests.chaos.errands import API, ISSUE, NOTE, QUESTION, People, goal_in
from tests.chaos.rig import CODERS, CONTROLS, FAR, Rig
from tests.chaos.world import PATIENCE_SECONDS, Traps
from tests.stack import until
from tests.stand_ins.serving import Reply

QUEUES = ["work.code", "route", "deliver", "watchdog"]
# Longer than a channel waits for an answer.
HANG_SECONDS = 21
# A fault that delays no other waits this long for the errands that come anyway.
UNHURRIED_SECONDS = 25
BAIT_SECONDS = 12


@dataclass
class Scene:
    world: Rig
    people: People
    chance: random.Random
    # For each Worker that was killed beside a live one: when, and the leases that it held.
    deaths: list[history.Death] = field(default_factory=list)
    _baited: dict[str, float] = field(default_factory=dict)

    def start(self, kind: str) -> None:
        """Start an errand for a fault, unless one has just started. On a busy machine, more would only slow all."""
        if time.monotonic() > self._baited.get(kind, -math.inf) + BAIT_SECONDS:
            self._baited[kind] = time.monotonic()
            self.people.start(kind)

    def bait(self, what: str, condition: Callable[[], object], kind: str = "") -> None:
        """Wait for a condition. While it does not come, start errands that will bring it about."""
        began = time.monotonic()
        while not condition():
            assert time.monotonic() < began + PATIENCE_SECONDS and not self.world.closing.wait(0.2), f"no {what} came"
            if time.monotonic() > began + 2:
                self.start(kind)

    def await_work(self, executor: str = "") -> None:
        """Until a Task is running, and has its files on this executor if one is named."""
        running = "SELECT FROM tasks_task WHERE status = 'running' AND (%s = '' OR files_in_place AND executor_id = %s)"
        self.bait("running Task", lambda: self.world.rows(running, executor, executor), API if executor else "")

    def catch(self, traps: Traps, matches, answer, bait: str = "", pause: float = 3) -> None:
        """Wait until a request has met `answer`. If none comes within `pause`, start an errand that will make one."""
        sprung, deadline = traps.set(matches, answer), time.monotonic() + PATIENCE_SECONDS
        while not wait([sprung], pause).done:
            assert time.monotonic() < deadline and not self.world.closing.is_set(), "no request came to be caught"
            if not sprung.running():
                self.start(bait)
            pause = 3
        sprung.result()

    @contextmanager
    def holding(self, traps: Traps, matches, bait: str = ""):
        """Keep the next such request unanswered for the length of the block. The service has acted on it."""
        caught, let_go = [], threading.Event()

        def hold(request, act):
            reply = act()
            caught.append(request)
            let_go.wait()
            return reply

        with ThreadPoolExecutor(1) as pool:
            catching = pool.submit(self.catch, traps, matches, hold, bait)
            try:
                until("a request", lambda: caught or (catching.done() and catching.result()), PATIENCE_SECONDS + 20)
                yield caught[0]
            finally:
                let_go.set()


def _of_a_worker(request) -> bool:
    return "finish" in request.tools


def _of_the_router(request) -> bool:
    return request.tools == ["route"]


def _posts(ending: str):
    return lambda request: request.method == "POST" and request.path.endswith(ending)


_comments, _pushes, _pulls, _messages = map(_posts, ["/comments", "/git-receive-pack", "/pulls", "/in"])


def _signal(process: Process | None, number: signal.Signals) -> None:
    with suppress(psutil.NoSuchProcess):
        if found := process and process.find():
            found.send_signal(number)


@contextmanager
def _frozen(process: Process | None):
    _signal(process, signal.SIGSTOP)
    try:
        yield
    finally:
        _signal(process, signal.SIGCONT)


def kill(name: str, scene: Scene) -> None:
    """The next fault does not wait for it to be back."""
    if name == "executor":
        name = scene.chance.choice([name, FAR])
    scene.world.ready(name)
    scene.await_work({"executor": "local", FAR: FAR}.get(name, ""))
    scene.world.processes()[name].kill()


@contextmanager
def _caught(scene: Scene, traps: Traps, matches, bait: str = ""):
    """Hold the next such request whose caller is still there, and give both."""
    for _ in range(10):
        with scene.holding(traps, matches, bait) as request:
            if caller := scene.world.caller_of(request):
                yield request, caller
                return
    raise AssertionError("no caller was found")


def kill_a_worker(scene: Scene) -> None:
    """This is the one that is timed, so all else is up, and the next process is spared until its Tasks go on."""
    world = scene.world
    world.ready()
    with _caught(scene, world.at_model, _of_a_worker) as (_, victim):
        death = history.about_to_die(world)
        victim.kill()
    until("its leases to be taken back", lambda: not history.still_leased(world, death), PATIENCE_SECONDS)
    scene.deaths.append(death := history.taken_back(world, death))
    with suppress(AssertionError):
        until("its Tasks' next Steps", lambda: None not in history.recoveries(world, death), 4)


def stop_a_worker(scene: Scene) -> None:
    with _caught(scene, scene.world.at_model, _of_a_worker) as (_, victim):
        _signal(victim, signal.SIGTERM)
        victim.wait(1)


def freeze_a_worker(scene: Scene) -> None:
    """It wakes with its model's reply in hand, while its successor still waits for the same one."""
    world = scene.world
    world.ready(*CODERS)
    woken = threading.Event()

    def latest(request):
        """Its Task's number of leases and of Steps."""
        goal = goal_in(request.heard)
        return world.rows("SELECT fence, last_step FROM tasks_task WHERE strpos(goal, %s) > 0", goal)[0]

    try:
        with _caught(scene, world.at_model, _of_a_worker) as (first, victim):
            before = latest(first)
            _signal(victim, signal.SIGSTOP)
            world.at_model.set(
                lambda request: request.messages == first.messages, lambda _, act: woken.wait() and act(), first=True
            )
        with _frozen(victim):
            until("its lease to pass on", lambda: latest(first).fence > before.fence, PATIENCE_SECONDS)
        with suppress(AssertionError):
            until("a Step that must not come", lambda: latest(first).last_step > before.last_step, 1.5)
    finally:
        woken.set()


def kill_the_router(scene: Scene) -> None:
    with _caught(scene, scene.world.at_model, _of_the_router, QUESTION) as (_, victim):
        victim.kill()


def kill_a_sender(scene: Scene) -> None:
    """The service has stored a message, and the platform will never hear so."""
    world = scene.world
    traps, matches, bait = scene.chance.choice([(world.at_forge, _comments, API), (world.at_chat, _messages, QUESTION)])
    with _caught(scene, traps, matches, bait) as (_, sender):
        sender.kill()


def freeze_a_sender(scene: Scene) -> None:
    """With one comment under way, and any others waiting for their turn."""
    world = scene.world
    world.ready(*CONTROLS)
    with _caught(scene, world.at_forge, _comments, API) as (request, sender):
        _signal(sender, signal.SIGSTOP)
    marker = request.json["body"].rpartition("superagent:")[2].split()[0]
    settled = "SELECT FROM tasks_effect WHERE marker = %s AND state <> 'pending'"
    # One that froze with a lock in hand may hold the others up, and that is as much a test.
    with _frozen(sender), suppress(AssertionError):
        until("another to settle its Effect", lambda: time.sleep(0.3) or world.rows(settled, marker), 13)


def run_two_beats(scene: Scene) -> None:
    stack = scene.world.stack
    ticking = stack.folder / f"beat-{time.monotonic_ns()}.health"
    second = stack.spawn("beat", "--health-file", ticking)
    try:
        until("the second beat", ticking.exists, PATIENCE_SECONDS)
        scene.await_work()
        scene.world.closing.wait(10)
    finally:
        second.kill()
        second.wait()


def tamper_with_wake_ups(change: Callable[[list], list], scene: Scene) -> None:
    """Take the messages before the pools can, until one was for a Worker, then put back what `change` leaves."""
    world, taken, enough = scene.world, [], threading.Event()
    world.ready("redis")
    broker = redis.Redis.from_url(world.status.redis_url)

    def take():
        while not enough.is_set():
            taken.extend(filter(None, [broker.brpop(QUEUES, 0.9)]))

    # Redis serves whoever has waited longest, so it takes many to get nearly all.
    with broker, ThreadPoolExecutor(24) as pool:
        takers = [pool.submit(take) for _ in range(24)]
        try:
            for _ in range(PATIENCE_SECONDS // 3):
                if enough.wait(1.5) or any(queue == b"work.code" for queue, _ in taken):
                    break
                scene.start(NOTE)
            else:
                raise AssertionError("no wake-up came for a Worker")
        finally:
            enough.set()
        for taker in takers:
            taker.result()
        for queue, message in change(taken):
            broker.lpush(queue, message)


def _half_a_reply(request):
    """The stream of the request's own API ends in the middle."""

    def act(line):
        if not hasattr(request, "sent"):
            return scripted_model.dropped().act(line)
        stream = line.server.stream(scripted_model.say("All is well."), request.sent)
        return line.begin(stream[: stream.index(b"\n\n", len(stream) // 4) + 2])

    return scripted_model.Fault(act)


def fail_the_model(matches, reply: scripted_model.Script, times: int, scene: Scene) -> None:
    """Several times in a row, as the client tries again by itself."""
    for _ in range(times):
        scene.catch(scene.world.at_model, matches, lambda request, _: reply(request), QUESTION, UNHURRIED_SECONDS)


def fail_a_channel(service: str, matches, bait: str, scene: Scene, *, stores: bool, hangs: bool = False) -> None:
    def answer(request, act):
        if stores:
            act()
        scene.world.closing.wait(HANG_SECONDS if hangs else 0)
        return Reply(502, {"message": "Bad Gateway"})

    scene.catch(getattr(scene.world, f"at_{service}"), matches, answer, bait, UNHURRIED_SECONDS)


def fill_a_disk(folders: Callable[[Rig], list], failures: Callable[[Rig], int], scene: Scene) -> None:
    """It stays full until a write has failed, and a few seconds more."""
    world = scene.world
    scene.await_work()
    before = failures(world)
    with ExitStack() as full:
        for folder in folders(world):
            full.enter_context(world.disks.full(folder))
        scene.bait("failed write", lambda: failures(world) > before, ISSUE)
        world.closing.wait(3)


def _failed_writes(reason: str) -> Callable[[Rig], int]:
    """Count the waits with this reason, and the errors that a product with no such wait would stop on."""
    sql = "SELECT FROM tasks_auditentry WHERE detail ->> 'reason' ~ %s"
    return lambda world: len(world.rows(sql, f"{reason}|internal error.*No space left"))


def _refused_by_postgres(world: Rig) -> int:
    log = (world.home.logs / "postgres.log").read_bytes()
    # The second refuses each new connection, and names no cause.
    return log.count(b"No space left on device") + log.count(b"could not write init file")


def slow_the_database(pauses: list[float], scene: Scene) -> None:
    """All its processes stand still for each pause, and run for 30 ms in between, as on a host that is overloaded."""
    world = scene.world
    world.ready("postgres")
    scene.await_work()
    for pause in pauses:
        with ExitStack() as frozen:
            frozen.enter_context(_frozen(server := world.processes()["postgres"]))
            with suppress(psutil.NoSuchProcess):
                for child in found.children() if (found := server.find()) else ():
                    with suppress(psutil.NoSuchProcess):
                        frozen.enter_context(_frozen(Process.of("backend", child.pid)))
            world.closing.wait(pause)
        time.sleep(0.03)


def cut(links: Callable[[Rig], list], seconds: float, scene: Scene) -> None:
    world, silent = scene.world, scene.chance.random() < 0.5
    scene.await_work(FAR)
    before = sum(link.stopped for link in links(world))
    with ExitStack() as cuts:
        for link in links(world):
            cuts.enter_context(link.cut(silent=silent))
        scene.bait("request to stop", lambda: sum(link.stopped for link in links(world)) > before, API)
        world.closing.wait(seconds)


TIMED = "kill -9 a Worker"
# These come one after another.
IN_TURN: dict[str, Callable[[Scene], None]] = {
    TIMED: kill_a_worker,
    "SIGTERM a Worker": stop_a_worker,
    "freeze a Worker past its lease": freeze_a_worker,
    "kill -9 the Router in a call": kill_the_router,
    "kill -9 a sender before it hears the answer": kill_a_sender,
    "freeze a sender past its lease": freeze_a_sender,
    **{f"kill -9 {name}": partial(kill, name) for name in ("executor", "web", "beat", "redis", "postgres")},
    "double wake-ups": partial(tamper_with_wake_ups, lambda taken: taken * 2),
    "drop wake-ups": partial(tamper_with_wake_ups, lambda taken: []),
    "reorder wake-ups": partial(tamper_with_wake_ups, lambda taken: taken[::-1]),
}
# These go on beside whatever comes next.
MEANWHILE: dict[str, Callable[[Scene], None]] = {
    "run two beats": run_two_beats,
    "the model answers 503": partial(fail_the_model, _of_a_worker, scripted_model.refuse(503), 4),
    "the model answers 429": partial(fail_the_model, _of_a_worker, scripted_model.refuse(429, retry_after=4), 1),
    "the model breaks off": partial(fail_the_model, _of_a_worker, _half_a_reply, 2),
    "the model times out": partial(fail_the_model, _of_a_worker, scripted_model.silence(), 1),
    "the Router's model answers 503": partial(fail_the_model, _of_the_router, scripted_model.refuse(503), 3),
    "a comment gets 502": partial(fail_a_channel, "forge", _comments, API, stores=False),
    "a comment is stored, then gets 502": partial(fail_a_channel, "forge", _comments, API, stores=True),
    "a comment is stored, then times out": partial(fail_a_channel, "forge", _comments, API, stores=True, hangs=True),
    "a push is stored, then gets 502": partial(fail_a_channel, "forge", _pushes, ISSUE, stores=True),
    "a pull request is stored, then gets 502": partial(fail_a_channel, "forge", _pulls, ISSUE, stores=True),
    "a message is stored, then gets 502": partial(fail_a_channel, "chat", _messages, QUESTION, stores=True),
    "a message times out": partial(fail_a_channel, "chat", _messages, QUESTION, stores=False, hangs=True),
}
# Those of one lane come one after another, beside all other faults.
OUTAGES: dict[str, dict[str, Callable[[Scene], None]]] = {
    "disks": {
        "fill the executors' disks": partial(
            fill_a_disk, lambda world: [world.home.executor, world.far_root], _failed_writes("executor's disk is full")
        ),
        "fill the stored files' disk": partial(
            fill_a_disk, lambda world: [world.home.storage], _failed_writes("stored files")
        ),
        "fill the mirrors' disk": partial(
            fill_a_disk, lambda world: [world.home.repositories], _failed_writes("git cannot")
        ),
        "fill PostgreSQL's disk": partial(fill_a_disk, lambda world: [world.home.postgres], _refused_by_postgres),
    },
    "database": {
        "slow the database": partial(slow_the_database, [0.4] * 20),
        "stall the database past every lease": partial(slow_the_database, [8]),
    },
    # An executor is offline after 15 s with no report, and a Worker waits 8 s for one that does not answer.
    "links": {
        "cut an executor from web": partial(cut, lambda world: [world.to_web], 18),
        "cut the Workers from an executor": partial(cut, lambda world: [world.to_executor], 10),
        "cut an executor from both": partial(cut, lambda world: [world.to_web, world.to_executor], 18),
    },
}
LANES = {kind: lane for lane, kinds in OUTAGES.items() for kind in kinds}
KINDS = IN_TURN | MEANWHILE | {kind: OUTAGES[lane][kind] for kind, lane in LANES.items()}
