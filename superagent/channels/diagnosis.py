"""What a person needs to set a channel up: its hook's address, and whether its credentials work."""

import logging
from dataclasses import dataclass

from django.conf import settings
from django.urls import reverse

from superagent.channels import registry
from superagent.channels.base import Channel
from superagent.channels.errors import Busy, ChannelError, Rejected, Unclear
from tasks import models
from tasks.errors import Invalid
from tasks.text.redaction import SECRET_NAME, redact

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Finding:
    name: str
    ok: bool
    detail: str
    advice: str = ""


def hook_url(row: models.Channel) -> str:
    """Nothing, for a kind that takes no hooks."""
    try:
        takes_hooks = registry.class_of(row.kind).verify is not Channel.verify
    except Rejected:
        return ""
    return settings.PUBLIC_URL + reverse("hook", args=[row.name]) if takes_hooks else ""


def check(row: models.Channel) -> Finding:
    """The row need not be stored. It gets an object of its own, as the shared one may remember an earlier answer."""
    try:
        kind = registry.class_of(row.kind)
        found = kind(row.name, kind.Settings.model_validate(row.settings)).check()
    except Invalid as error:
        return Finding(row.name, False, str(error))
    except (Busy, Unclear) as error:
        detail, advice = str(error), "Check its address, and that the stack's host can reach it."
    except ChannelError as error:
        detail, advice = str(error), f"Mend its credentials or settings, as docs/channels/{row.kind}.md describes."
    except Exception as error:
        logger.warning("The test of the channel %s met %s", row, type(error).__name__)
        detail = f"The service's answer made no sense ({type(error).__name__})."
        advice = f"Check its address and settings against docs/channels/{row.kind}.md."
    else:
        return Finding(row.name, True, without_secrets(found, row))
    return Finding(row.name, False, without_secrets(detail, row), advice)


def without_secrets(text: str, row: models.Channel) -> str:
    """A service may quote the credential that it refuses."""
    for name, value in row.readable_settings.items() if text else ():
        if SECRET_NAME.search(name) and isinstance(value, str) and len(value) >= 8:
            text = text.replace(value, "[secret]")
    return redact(text)
