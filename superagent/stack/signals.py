"""Turns Ctrl-C, SIGTERM and a closed terminal into an orderly stop."""

import signal
from collections.abc import Iterator
from contextlib import contextmanager


class StopRequest:
    def __init__(self) -> None:
        self.made = False
        self._interrupts = False
        signal.signal(signal.SIGINT, self._receive)
        signal.signal(signal.SIGTERM, self._receive)
        if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # as under nohup
            signal.signal(signal.SIGHUP, self._receive)

    @contextmanager
    def interrupting(self) -> Iterator[None]:
        """Break off slow work here. Elsewhere an exception could come between a child's start and its record."""
        self._interrupts = True
        try:
            if self.made:
                raise KeyboardInterrupt
            yield
        finally:
            self._interrupts = False

    def _receive(self, *_: object) -> None:
        self.made = True
        if self._interrupts:
            self._interrupts = False
            raise KeyboardInterrupt
