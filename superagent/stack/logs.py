"""Keeps secrets out of what a process writes to its log."""

import logging
import sys
import threading
import traceback

from tasks.redaction import redact_offline

LINE = "%(asctime)s %(levelname)s %(name)s: %(message)s"


class Formatter(logging.Formatter):
    """It works on the finished text, so arguments and tracebacks are covered too."""

    def __init__(self) -> None:
        super().__init__(LINE)

    def format(self, record: logging.LogRecord) -> str:
        return redact_offline(super().format(record))


def cover_crashes() -> None:
    """Python prints an uncaught exception by itself, past every handler."""

    def show(error: BaseException | None) -> None:
        if not isinstance(error, SystemExit):
            sys.stderr.write(redact_offline("".join(traceback.format_exception(error))))

    sys.excepthook = lambda kind, error, trace: show(error)
    threading.excepthook = lambda crash: show(crash.exc_value)
