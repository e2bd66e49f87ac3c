import logging
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from django.db import Error, connection

SECONDS = 1.5

logger = logging.getLogger(__name__)


@contextmanager
def renewing(renew: Callable[[], object]) -> Iterator[None]:
    """Keep a short lease alive through slow work, so that a process that dies holds nothing for long."""
    done = threading.Event()

    def keep() -> None:
        while not done.wait(SECONDS):
            try:
                renew()
            except Error as error:
                logger.warning("Cannot renew a lease: %s", error)
            finally:
                connection.close()

    keeper = threading.Thread(target=keep, daemon=True)
    keeper.start()
    try:
        yield
    finally:
        done.set()
        keeper.join()
