"""Compose the mail for an Effect."""

import email.policy
import mimetypes
import re
from email.message import EmailMessage
from email.utils import formatdate

from django.core.files.storage import default_storage

from superagent.channels.email.parser import REPLY
from superagent.channels.email.settings import ADDRESS
from superagent.channels.errors import Rejected
from tasks.models import Effect, Event

# Base64 adds a third, and many servers stop at 20 MB.
FILE_BYTES = 14_000_000
POLICY = email.policy.SMTP.clone(cte_type="7bit")


def answered_by(effect: Effect) -> Event | None:
    """Return the mail that an Effect answers. If there is none, the Effect goes to its conversation's address."""
    mails = Event.objects.filter(source=effect.channel, conversation=effect.conversation).exclude(account="")
    if answers := effect.payload.get("answers"):
        return mails.filter(id=answers).first()
    return mails.filter(place=effect.place).order_by("id").last() if effect.place else None


def recipient(effect: Effect, answered: Event | None) -> str:
    """Return the address to send to. Reply-To and Cc are never used, as nothing authenticates them."""
    address = answered.account if answered else effect.conversation.partition(":")[2]
    if not re.fullmatch(ADDRESS, address):
        raise Rejected(
            f"{effect.conversation[:80]!r} is neither one mail address nor the thread of an authenticated sender."
        )
    return address


def message_id(effect: Effect, sender: str) -> str:
    return f"<{effect.marker}.superagent@{sender.rpartition('@')[2]}>"


def compose(effect: Effect, answered: Event | None, sender: str, to: str) -> bytes:
    mail = EmailMessage(POLICY)
    _add_content(mail, effect)
    mail["From"], mail["To"], mail["Date"] = sender, to, formatdate(usegmt=True)
    mail["Subject"] = _subject(effect, answered)
    mail["Auto-Submitted"] = "auto-replied" if answered else "auto-generated"
    mail["X-Auto-Response-Suppress"] = "All"
    ids = {"Message-ID": [message_id(effect, sender)]}
    if answered and answered.payload:  # An old mail's payload may have been pruned.
        parent = [answered.payload["id"]] if answered.payload["id"] else []
        ids |= {"In-Reply-To": parent, "References": answered.payload["ancestors"] + parent}
    # These are written by hand: the library would encode a long id by RFC 2047, which breaks threading.
    lines = [f"{name}: " + "\r\n ".join(values) + "\r\n" for name, values in ids.items() if values]
    return "".join(lines).encode("ascii") + mail.as_bytes()


def _subject(effect: Effect, answered: Event | None) -> str:
    if answered and answered.payload:
        title = answered.payload["title"]
        title = title if REPLY.match(title) else f"Re: {title}"
    else:
        title = effect.payload["text"].strip().partition("\n")[0].strip("#*_ ")
        title = title if len(title) <= 100 else f"{title[:99]}…"
    # The library decodes `=?…?=` in what it is given, and a line break could hide in that.
    return " ".join("".join(c if c.isprintable() else " " for c in title).split()).replace("=?", "= ?")


def _add_content(mail: EmailMessage, effect: Effect) -> None:
    text, bytes_left, files = effect.payload["text"], FILE_BYTES, []
    for file in effect.payload.get("files", []):
        name = re.sub(r"[^\w. -]", "_", file["name"].rpartition("/")[2])[-100:] or "file"
        if not default_storage.exists(file["stored"]):
            text += f"\n\n[{name} is no longer stored.]"
        elif default_storage.size(file["stored"]) > bytes_left:
            text += f"\n\n[{name} was left out: a mail carries {FILE_BYTES:,} bytes of files.]"
        else:
            with default_storage.open(file["stored"]) as stored:
                files.append((name, stored.read()))
            bytes_left -= len(files[-1][1])
    mail.set_content(text, cte="quoted-printable")
    for name, data in files:
        kind, compression = mimetypes.guess_type(name)
        # A message/* part must not be in base64, so an attached mail is sent as application/octet-stream.
        known = kind if kind and not compression and not kind.startswith("message/") else "application/octet-stream"
        maintype, _, subtype = known.partition("/")
        mail.add_attachment(data, maintype=maintype, subtype=subtype, filename=name)
