"""The log format: text or JSON, with the ids of the current work, and with secrets redacted."""

import json
import logging
import os
import sys
import threading
from datetime import UTC, datetime

from superagent.stack.errors import StackError
from tasks import tracing
from tasks.text.redaction import redact_offline


def wants_json() -> bool:
    wanted = os.environ.get("SUPERAGENT_LOG_FORMAT") or "text"
    if wanted not in ("text", "json"):
        raise StackError("SUPERAGENT_LOG_FORMAT must be text or json.")
    return wanted == "json"


class Formatter(logging.Formatter):
    """Redacts the formatted text, so that arguments and tracebacks are covered too."""

    def __init__(self) -> None:
        super().__init__()
        self._json = wants_json()

    def format(self, record: logging.LogRecord) -> str:
        ids = tracing.ids(record.exc_info[1] if record.exc_info else None)
        words = {"message": redact_offline(record.getMessage())}
        if record.exc_info:
            words["exception"] = redact_offline(self.formatException(record.exc_info))
        if self._json:
            time = datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds")
            return json.dumps({"time": time, "level": record.levelname, "logger": record.name, **ids, **words})
        about = "".join(f" {name}={value}" for name, value in ids.items())
        return f"{self.formatTime(record)} {record.levelname} {record.name}{about}: " + "\n".join(words.values())


def log_crashes() -> None:
    """Send uncaught exceptions and warnings through logging. Python would print them unredacted."""

    def show(error: BaseException | None) -> None:
        if not isinstance(error, SystemExit):
            logging.getLogger("superagent").critical("Uncaught error", exc_info=error)

    handler = logging.StreamHandler()
    handler.setFormatter(Formatter())
    logging.basicConfig(handlers=[handler])  # Used until Django's settings replace it.
    logging.captureWarnings(True)
    sys.excepthook = lambda kind, error, trace: show(error)
    threading.excepthook = lambda crash: show(crash.exc_value)
