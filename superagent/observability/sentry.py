"""Reports logged and uncaught errors to Sentry, without any text that people or models wrote."""

import logging

import sentry_sdk
from sentry_sdk.integrations.atexit import AtexitIntegration
from sentry_sdk.integrations.dedupe import DedupeIntegration
from sentry_sdk.integrations.excepthook import ExcepthookIntegration
from sentry_sdk.integrations.logging import LoggingIntegration
from sentry_sdk.types import Event, Hint
from sentry_sdk.utils import BadDsn

from superagent.stack.errors import StackError
from tasks import tracing
from tasks.text.redaction import redact_offline


def report_errors(dsn: str) -> None:
    try:
        sentry_sdk.init(
            dsn,
            # The automatic integrations collect prompts and requests, and take seconds to load.
            default_integrations=False,
            auto_enabling_integrations=False,
            integrations=[
                AtexitIntegration(),
                DedupeIntegration(),
                ExcepthookIntegration(),
                LoggingIntegration(level=None, breadcrumb_level=None, event_level=logging.ERROR),
            ],
            data_collection={"stack_frame_variables": False, "http_bodies": [], "user_info": False},
            max_request_body_size="never",
            before_send=_cleaned,
        )
    except BadDsn as error:
        raise StackError(f"SENTRY_DSN is not valid ({error}): copy it from the project's Client Keys.") from error


def _cleaned(event: Event, hint: Hint) -> Event:
    """Remove exception messages and log arguments, which may quote a prompt or a row. They stay in the log."""
    event.pop("extra", None)  # Django puts the request here, and Celery the job's arguments.
    for raised in event.get("exception", {}).get("values", []):
        raised["value"] = ""
    if "logentry" in event:
        event["logentry"] = {"message": event["logentry"].get("message")}
    ids = tracing.ids(hint["exc_info"][1] if "exc_info" in hint else None)
    event["tags"] = {name: str(value) for name, value in ids.items()}
    # Redact only these parts, because a Project's pattern might match the event's id or time.
    for part in ("exception", "logentry", "message", "threads"):
        if part in event:
            event[part] = redact_offline(event[part])
    return event
