"""How a Machine gets requests: it long-polls the web process for them, and posts each answer."""

import logging
import threading
import time
from collections import deque
from contextlib import suppress

from . import protocol
from .service import Executor
from .web_client import CONNECTION_ERRORS, Rejected, WebClient

# Web answers a poll within 20 s. A longer wait means a dead connection, for example after a laptop slept.
_POLL_SECONDS = 30
_ANSWER_SECONDS = 120

logger = logging.getLogger(__name__)


def dial(executor: Executor, web: WebClient) -> None:
    # Web repeats a request until it is answered, because a poll's response may be lost. This drops the repeats.
    seen: deque[str] = deque(maxlen=10_000)
    while True:
        try:
            if not (body := web.post("next", b"", _POLL_SECONDS)):
                continue
            envelope, request = protocol.unpack(body)
            ticket = envelope["ticket"]
        except (*CONNECTION_ERRORS, Rejected):
            time.sleep(1)  # The Reporter logs the error.
            continue
        if ticket not in seen:
            seen.append(ticket)
            threading.Thread(target=_serve, args=(executor, web, ticket, request), daemon=True).start()


def _serve(executor: Executor, web: WebClient, ticket: str, request: bytes) -> None:
    answer = protocol.pack(*executor.handle(*protocol.unpack(request)))
    # If the answer never arrives, the Worker repeats the request with the same id and gets it from the journal.
    for pause in (1, 2, 4, 8):
        with suppress(*CONNECTION_ERRORS, Rejected):
            web.post(f"answers/{ticket}", answer, _ANSWER_SECONDS)
            return
        time.sleep(pause)
    logger.warning("An answer could not be sent to %s", web.url)
