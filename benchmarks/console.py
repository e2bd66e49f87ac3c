"""How quickly each page and list route answers with 100,000 Tasks and 1,000,000 Steps.

.venv/bin/python -m benchmarks.console [--tasks N] [--only REGEX] [--runs N] [--all] [--home FOLDER]
"""

import argparse
import contextlib
import logging
import os
import re
import statistics
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import django
import psutil
from django.core.management import call_command
from django.db import connection

from superagent.stack import ports, postgres
from superagent.stack.home import Home, cache_folder
from superagent.stack.supervisor import supervising

TARGET_MS = 300
REALLY_TALLIED = 2000
# A word of one row in seven, of one row, and of none.
SEARCHES = ("checkout", "T4242", "zebra")
# Values for the API's filters, by their names. Those with choices are tried with their own.
VALUES = {
    "project": ("default", "project-9"),
    "role": ("coder", "role-9"),
    "conversation": ("slack:room-1",),
    "channel": ("hook-1",),
    "source": ("hook-1",),
    "subject": ("github:acme/shop%234242",),
    "actor": ("worker", "watchdog"),
    "action": ("tool.called", "task.failed"),
    "key": ("4242:1",),
    **dict.fromkeys(("q", "search"), SEARCHES),
}
_FIGURES = ("period=day", "period=month", "period=quarter", "period=quarter&by=role", "period=quarter&project=default")
# For the pages that are neither an admin's list nor a filtered route.
QUERIES = {
    "/admin/metrics/": _FIGURES,
    "/api/v1/figures/": _FIGURES[:3],
    "/admin/board/": ("project=default", "project=project-9"),
}


class Timing(NamedTuple):
    wall: float
    web: float
    database: float
    queries: int
    who: str
    url: str


@contextlib.contextmanager
def database(folder: Path) -> Iterator[None]:
    home = Home(folder.resolve())
    with supervising(home) as supervisor:
        port = next(ports.free_ports())
        supervisor.start(postgres.server(home, cache_folder(), port))
        supervisor.wait_for()
        os.environ.update(
            DJANGO_SETTINGS_MODULE="superagent.settings",
            DATABASE_URL=postgres.url(home, port),
            SUPERAGENT_HOME=str(home.path),
            SUPERAGENT_SECRET_KEY=home.secrets().secret_key,
        )
        django.setup()
        logging.getLogger("django.request").setLevel(logging.ERROR)
        try:
            yield
        finally:
            connection.close()
            connection.close_pool()  # type: ignore[attr-defined]


def sql(statement: str) -> list[Any]:
    with connection.cursor() as cursor:
        cursor.execute(statement)
        return cursor.fetchall() if cursor.description else []


def fill(count: int) -> None:
    from django.contrib.auth.models import Group, User

    from tests import crowd

    call_command("migrate", verbosity=0)
    crowd.configure(9)
    User.objects.create_superuser("admin")
    # One sees about half of all Tasks, and the other one in thirty.
    for name, group in (("member", "default:approver"), ("newcomer", "project-9:approver")):
        User.objects.create_user(name, is_staff=True).groups.add(Group.objects.get_or_create(name=group)[0])
    # It is quicker to build an index at the end, and to leave foreign keys unchecked.
    indexes = sql("SELECT indexname, indexdef FROM pg_indexes WHERE tablename ~ '^tasks_' AND indexdef !~ 'UNIQUE'")
    keys = sql("SELECT conrelid::regclass, conname, pg_get_constraintdef(oid) FROM pg_constraint WHERE contype = 'f'")
    with connection.cursor():  # It keeps one connection for these settings.
        sql("SET maintenance_work_mem = '256MB'; SET work_mem = '128MB'; SET jit = off")
        sql(";".join(f'DROP INDEX "{name}"' for name, _ in indexes))
        sql(";".join(f'ALTER TABLE {table} DROP CONSTRAINT "{name}"' for table, name, _ in keys))
        crowd.add_tasks(count)
        sql(";".join(definition for _, definition in indexes))
        sql(";".join(f'ALTER TABLE {table} ADD CONSTRAINT "{name}" {rule} NOT VALID' for table, name, rule in keys))
        sql("RESET ALL; SET TIME ZONE 'UTC'; ANALYZE")
    tally()
    sql("VACUUM ANALYZE")


def tally() -> None:
    """Time the real job on the newest Tasks, and lend their numbers to the rest."""
    from tasks.actions.governance import tallies
    from tasks.models import Tally

    started = time.perf_counter()
    done = sum(tallies.tally_batch() for _ in range(REALLY_TALLIED // tallies.BATCH))
    print(f"Tallied {done:,} Tasks at {done / (time.perf_counter() - started):,.0f} a second.")
    numbers = ", ".join(f"lent.{field.column}" for field in Tally._meta.fields[4:])
    sql(f"""
        INSERT INTO tasks_tally ({", ".join(field.column for field in Tally._meta.fields)})
        SELECT task.id, task.project_id, task.role_id, date_trunc('hour', task.ended_at), {numbers}
        FROM (SELECT *, row_number() OVER () - 1 AS n FROM tasks_tally) AS lent
        JOIN tasks_task task ON n = abs(hashtext(task.id) % {done}) AND task.ended_at IS NOT NULL AND NOT tallied
        ORDER BY task.ended_at;
        UPDATE tasks_task SET tallied = true WHERE ended_at IS NOT NULL AND NOT tallied
    """)
    tallies.sum_overhead()


def variants(route: Any, response: Any) -> Iterator[str]:
    """A page's query strings: its filters, searches, orders and a later page."""
    yield from QUERIES.get(route.pattern, ())
    if listing := (getattr(response, "context_data", None) or {}).get("cl"):
        for spec in listing.filter_specs:
            choices = [each.get("query_string", "")[1:] for each in spec.choices(listing)][1:]
            yield from filter(None, dict.fromkeys([*choices[:1], *choices[-1:]]))
        yield from (f"q={words}" for words in SEARCHES if listing.search_fields)
        yield from (f"o=-{number}" for number in re.findall(r'href="\?o=(\d+)', response.text))
        yield "p=20"
    filters = getattr(getattr(getattr(route.view, "cls", None), "filterset_class", None), "base_filters", {})
    for name, each in filters.items() if "<" not in route.pattern else ():
        choices = [value for value, _ in each.extra.get("choices", ())]
        yield from (f"{name}={value}" for value in VALUES.get(name, dict.fromkeys([*choices[:1], *choices[-1:]])))


def cpu_seconds(server: psutil.Process) -> float:
    """Of the process behind our one connection, and of the parallel workers that its parent has reaped."""
    return sum(server.cpu_times()[:2]) + sum(psutil.Process(server.ppid()).cpu_times()[2:4])


def measure(who: str, client: Any, url: str, runs: int) -> tuple[Any, Timing | None]:
    from tests import routes

    response, _ = routes.read(client, url)
    if response.status_code != 200 or response.streaming:
        return response, None
    server = psutil.Process(sql("SELECT pg_backend_pid()")[0][0])
    walls, web, before = [], time.process_time(), cpu_seconds(server)
    for _ in range(runs):
        started = time.perf_counter()
        _, queries = routes.read(client, url)
        walls.append(time.perf_counter() - started)
    spent = (time.process_time() - web) / runs, (cpu_seconds(server) - before) / runs
    return response, Timing(*(seconds * 1000 for seconds in (statistics.median(walls), *spent)), len(queries), who, url)


def run(only: str, runs: int, everything: bool) -> list[Timing]:
    from django.contrib.auth.models import User

    from tests import routes

    clients = {name: routes.client_of(User.objects.get(username=name)) for name in ("admin", "member", "newcomer")}
    print(f"{'ms':>6} {'web':>5} {'db':>5} {'SQL':>4}  (median wall time, then the mean CPU time of each side)")
    timings: list[Timing] = []
    for route in (route for route in routes.routes() if re.search(only, route.pattern)):
        found = []
        for who, client in clients.items():
            response, timing = measure(who, client, route.url, runs)
            queries = list(variants(route, response)) if timing else []
            found += [timing, *(measure(who, client, f"{route.url}?{query}", runs)[1] for query in queries)]
        worst_first = sorted(filter(None, found), reverse=True)
        for place, each in enumerate(worst_first):
            if everything or not place or each.wall > TARGET_MS:
                print("{:6.0f} {:5.0f} {:5.0f} {:4}  {:8} {}".format(*each), flush=True)
        timings += worst_first
    return timings


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tasks", type=int, default=100_000)
    parser.add_argument("--only", default="", help="the addresses to time")
    parser.add_argument("--runs", type=int, default=3, help="of each request, after one that warms the caches")
    parser.add_argument("--all", action="store_true", help="print every request, not only each address's slowest")
    parser.add_argument("--home", type=Path, help="keep the database here, and fill it only once")
    asked = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder, database(asked.home or Path(folder)):
        if not connection.introspection.table_names():
            started = time.perf_counter()
            fill(asked.tasks)
            print(f"Filled in {time.perf_counter() - started:.0f} s.")
        for name in ("task", "step", "event", "auditentry", "effect", "approval"):
            print(f"{sql(f'SELECT count(*) FROM tasks_{name}')[0][0]:>10,} tasks_{name}")
        timings = run(asked.only, asked.runs, asked.all)
    slow = [each for each in timings if each.wall > TARGET_MS]
    median, most = statistics.median(each.wall for each in timings), max(each.queries for each in timings)
    print(f"{len(timings)} requests: median {median:.0f} ms, at most {most} queries, {len(slow)} over {TARGET_MS} ms.")
    work = sorted(each.web + each.database for each in timings)
    print(f"CPU time: median {statistics.median(work):.0f} ms, at most {work[-1]:.0f} ms.", end=" ")
    print(f"The load average was {os.getloadavg()[1]:.1f} on {os.cpu_count()} cores.")
    sys.exit(bool(slow))


if __name__ == "__main__":
    main()
