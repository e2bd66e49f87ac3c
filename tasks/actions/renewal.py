"""One thread in each process renews all of that process's leases.

It has a connection of its own, because under load the wait for a pooled connection can outlast a lease.
"""

import logging
import threading
import time
from collections import deque
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import psycopg
from django.db import connection

from tasks.actions.leases import LEASE, Leased

SECONDS = 1.0

logger = logging.getLogger(__name__)

# A row that another transaction has locked must not delay the others. It is skipped, and still counts as held.
_RENEW = """
WITH held AS (
    SELECT id, fence FROM {table} JOIN unnest(%s::{id_type}[], %s::integer[]) AS lease (id, fence) USING (id, fence)
    WHERE {end} IS NOT NULL
), free AS (
    SELECT id FROM {table} leased JOIN held USING (id, fence)
    WHERE {end} IS NOT NULL FOR NO KEY UPDATE OF leased SKIP LOCKED
), renewed AS (
    UPDATE {table} SET {end} = statement_timestamp() + %s WHERE id IN (SELECT id FROM free)
)
SELECT id, fence FROM held
"""


@dataclass(eq=False)
class Renewal:
    model: type[Leased]
    # Each row's id and fence.
    leases: set[tuple[Any, int]]
    # True once none of the leases holds.
    lost: bool = field(default=False, init=False)


_renewals: set[Renewal] = set()
_writes: deque[Callable[[psycopg.Connection], None]] = deque()
_started = threading.Lock()


@contextmanager
def renewing(*rows: Leased) -> Iterator[Renewal]:
    """Keep the leases on these rows, which are of one model, until the block ends."""
    renewal = Renewal(type(rows[0]), {(row.pk, row.fence) for row in rows})
    _renewals.add(renewal)
    if _started.acquire(blocking=False):
        threading.Thread(target=_run, name="leases", daemon=True).start()
    try:
        yield renewal
    finally:
        renewal.lost = True
        _renewals.remove(renewal)


def when_connected(write: Callable[[psycopg.Connection], None]) -> None:
    """Have the renewing thread make a write, as soon as the database answers."""
    _writes.append(write)


def renew(own: psycopg.Connection, model: type[Leased], leases: Collection[tuple[Any, int]]) -> set[tuple[Any, int]]:
    """Extend these leases, and return those that still hold."""
    sql = _RENEW.format(table=model._meta.db_table, id_type=model._meta.pk.rel_db_type(connection), end=model.LEASE_END)
    return set(own.execute(sql, [[id for id, _ in leases], [fence for _, fence in leases], LEASE]))


def _run() -> None:
    while True:
        try:
            with psycopg.connect(**connection.get_connection_params(), autocommit=True) as own:
                while True:
                    _renew_all(own)
                    while _writes:
                        _writes[0](own)
                        _writes.popleft()
                    time.sleep(SECONDS)
        except psycopg.Error as error:
            logger.warning("Cannot renew leases, and will keep trying: %s", error)
            time.sleep(SECONDS / 4)


def _renew_all(own: psycopg.Connection) -> None:
    renewals = _renewals.copy()
    for model in {each.model for each in renewals}:
        of_model = [each for each in renewals if each.model is model]
        held = renew(own, model, [lease for each in of_model for lease in each.leases])
        for each in of_model:
            each.lost |= held.isdisjoint(each.leases)
