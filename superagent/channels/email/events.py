"""A mail as an Event: who is proved to have sent it, and which thread it belongs to."""

import hashlib
import logging
from datetime import timedelta

from superagent.channels.base import Completion
from superagent.channels.email import authentication, automated_mail, parser, quotations
from superagent.channels.email.imap import Fetched
from superagent.channels.email.settings import EmailSettings
from tasks import limits
from tasks.access import Level
from tasks.actions import events
from tasks.actions.events import NewEvent
from tasks.actions.execution.artifacts import File
from tasks.models import Effect, Event, Verdict

MOST_ANCESTORS = 20
# A slow loop stays under the hourly cap, so a day allows only this many hours' worth.
HOURS_A_DAY = 5

logger = logging.getLogger(__name__)


def from_mail(channel: str, settings: EmailSettings, fetched: Fetched) -> NewEvent:
    """A mail that cannot be read is an Event too, which is ignored with that cause."""
    try:
        return _event(channel, settings, fetched)
    except Exception as error:  # Whatever one mail does to the parser, those behind it must still be read.
        logger.warning("A mail to the channel %s could not be read", channel, exc_info=True)
        cause = f"The mail with UID {fetched.uid} cannot be read ({type(error).__name__})."
        key = _digest(fetched.raw or str(fetched.uid).encode())
        return NewEvent(key=key, kind="unreadable", text="", author="", private=True, payload={"ignore": cause})


def _event(channel: str, settings: EmailSettings, fetched: Fetched) -> NewEvent:
    if not fetched.raw:
        raise ValueError("The server gave no content.")
    mail = parser.read(fetched.raw)
    words = quotations.own_words(mail)
    kind, doubt = automated_mail.kind_of(mail, words), authentication.doubt(mail, settings.receiving_server)
    own = mail.sender == settings.address
    ignore = automated_mail.NOISE.get(kind) or (doubt and f"Its sender is not proved: {doubt}.")
    # An unproved mail must not take the key of a real one that is yet to come.
    key = mail.id if mail.id and (own or not doubt) else _digest(fetched.raw)
    ancestors = mail.ancestors[:1] + mail.ancestors[1:][-MOST_ANCESTORS:]
    answerable = kind == "message" and not (ignore or own)
    thread = f"{channel}:thread/{_digest([*ancestors, key][0].encode())}" if answerable else ""
    only_copied = settings.address in mail.addresses("cc") and settings.address not in mail.addresses("to")
    text = words if mail.is_reply and answerable else _titled(mail.subject, words)
    if fetched.excess:
        text += f"\n[{fetched.excess}: its files were left out.]"
    trimmed = answerable and words != mail.text.strip() and quotations.copies_another(mail)
    return NewEvent(
        key=key,
        kind=kind,
        text=text,
        # A display name is anyone's to choose.
        author=mail.sender or mail.header("from"),
        account="" if doubt else mail.sender,
        granted=Level.OPERATOR if not ignore and settings.allows(mail.sender) else Level.NONE,
        addressed=answerable and not only_copied,
        bot=kind != "message",
        own=own,
        private=kind == "message" or bool(ignore),
        subject=thread,
        conversation=thread,
        place=mail.sender if answerable else "",
        reply_to=ancestors[-1] if ancestors and answerable else "",
        files=[] if ignore or own or fetched.excess else mail.files,
        payload={
            "title": mail.subject,
            "id": mail.id,
            "ancestors": ancestors,
            "is_reply": mail.is_reply,
            "untrimmed": limits.abridge(mail.text, limits.MESSAGE_CHARACTERS) if trimmed else "",
            "ignore": ignore,
        },
    )


def complete(event: Event, settings: EmailSettings) -> Completion:
    if ignore := event.payload["ignore"] or _flood(event, settings.mails_an_hour):
        return Completion(ignore=ignore)
    if not event.conversation:
        return Completion()
    # Some programs name only the parent, so a thread is known by the nearest mail of it that we have.
    for ancestor in reversed(event.payload["ancestors"]):
        if ours := Effect.objects.filter(channel=event.source, external_id=ancestor).first():
            return Completion(conversation=ours.conversation, subject=ours.result.get("subject"))
        theirs = Event.objects.filter(digest=events.digest(event.source, ancestor, None)).exclude(conversation="")
        if parent := theirs.exclude(verdict=Verdict.NOT_ALLOWED).first():
            return Completion(conversation=parent.conversation, subject=parent.subject)
    # We have seen nothing of its thread, so its title and whatever it quotes are news.
    untrimmed = event.payload["untrimmed"]
    return Completion(
        text=_titled(event.payload["title"], event.text) if event.payload["is_reply"] else None,
        files=[File("whole-mail.txt", untrimmed.encode())] if untrimmed else [],
    )


def _flood(event: Event, an_hour: int) -> str:
    """One mail left unanswered ends a loop with a program that passes for a person."""
    earlier = Event.objects.filter(source=event.source, author=event.author, id__lt=event.id).exclude(conversation="")
    for most, hours, period in ((an_hour, 1, "an hour"), (an_hour * HOURS_A_DAY, 24, "a day")):
        since = event.created_at - timedelta(hours=hours)
        if event.conversation and earlier.filter(created_at__gt=since).count() >= most:
            return f"{event.author} has sent {most} mails within {period}, which is the limit."
    return ""


def _titled(title: str, words: str) -> str:
    """A command such as /link must stand alone."""
    return words if words.startswith(("/link", "/stop", "/approve", "/reject")) else f"{title}\n\n{words}".strip()


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:24]
