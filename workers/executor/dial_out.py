"""A Machine's door: it asks web for the Workers' requests, and posts each answer."""

import logging
import threading
import time
from collections import deque
from contextlib import suppress

from . import protocol
from .service import Executor
from .web import UNREACHED, Dismissed, Web

# Web holds a poll for 20 s at most, so a longer silence is a connection that died in the laptop's sleep.
_POLL_SECONDS = 30
_ANSWER_SECONDS = 120

logger = logging.getLogger(__name__)


def dial(executor: Executor, web: Web) -> None:
    # A request is offered again until it is answered, since a poll's answer may be lost on its way.
    seen: deque[str] = deque(maxlen=10_000)
    while True:
        try:
            if not (body := web.post("next", b"", _POLL_SECONDS)):
                continue
            envelope, request = protocol.unpack(body)
            ticket = envelope["ticket"]
        except (*UNREACHED, Dismissed):
            time.sleep(1)  # The reporter says what is wrong.
            continue
        if ticket not in seen:
            seen.append(ticket)
            threading.Thread(target=_serve, args=(executor, web, ticket, request), daemon=True).start()


def _serve(executor: Executor, web: Web, ticket: str, request: bytes) -> None:
    answer = protocol.pack(*executor.handle(*protocol.unpack(request)))
    # If it never arrives, the Worker asks again under the same id, and the journal answers.
    for pause in (1, 2, 4, 8):
        with suppress(*UNREACHED, Dismissed):
            web.post(f"answers/{ticket}", answer, _ANSWER_SECONDS)
            return
        time.sleep(pause)
    logger.warning("An answer could not be sent to %s", web.url)
