"""Turns Ctrl-C, SIGTERM and a closed terminal into an orderly stop."""

import signal
from collections.abc import Iterator
from contextlib import contextmanager


class StopRequest:
    def __init__(self) -> None:
        self.requested = False
        self._interrupts = False
        signal.signal(signal.SIGINT, self._receive)
        signal.signal(signal.SIGTERM, self._receive)
        if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # as under nohup
            signal.signal(signal.SIGHUP, self._receive)

    @contextmanager
    def interrupting(self) -> Iterator[None]:
        """Let signals interrupt this block. Elsewhere, an interrupt could come after a child starts and lose it."""
        self._interrupts = True
        try:
            if self.requested:
                raise KeyboardInterrupt
            yield
        finally:
            self._interrupts = False

    def _receive(self, *_: object) -> None:
        self.requested = True
        if self._interrupts:
            self._interrupts = False
            raise KeyboardInterrupt
