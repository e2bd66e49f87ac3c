"""Parse a mail into headers, text and files. Real mail is often malformed, so this reads what it can.

imap-tools' parser silently drops text whose character set is labelled wrongly.
"""

import email
import email.policy
import mimetypes
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from email.message import Message
from email.utils import getaddresses
from typing import cast

from superagent.channels.email.settings import ADDRESS
from superagent.channels.html_text import INVISIBLE, text_of
from tasks.actions.execution.artifacts import File
from tasks.limits import abridge

# Only printable ASCII, so that an id is safe in a header that we send.
MESSAGE_ID = re.compile(r"<[!-;=?-~]{1,250}>")
REPLY = re.compile(r"(?:re|aw|sv|回复|答复|回覆)\s?[:：]", re.IGNORECASE)
FORWARD = re.compile(r"(?:fwd?|wg|tr|rv|转发|轉寄)\s?[:：]", re.IGNORECASE)
SIGNATURES = {"application/pgp-signature", "application/pkcs7-signature", "application/x-pkcs7-signature"}
# Mail programs use each of these labels for text in its larger character set.
SUPERSETS = {"gb2312": "gb18030", "gbk": "gb18030", "ks_c_5601-1987": "cp949", "euc-kr": "cp949", "shift_jis": "cp932"}
MAX_HEADER_LENGTH = 20_000
MAX_BODY_LENGTH = 1_000_000


@dataclass(frozen=True)
class Mail:
    headers: list[tuple[str, str]]
    text: str
    files: list[File]
    is_report: bool

    def header(self, name: str) -> str:
        """Return the topmost header of that name."""
        return next((value for each, value in self.headers if each == name), "")

    def addresses(self, name: str) -> list[str]:
        values = [value for each, value in self.headers if each == name]
        return [address.lower() for _, address in getaddresses(values) if address]

    @property
    def sender(self) -> str:
        """The From address, or "" if it is ambiguous."""
        found = self.addresses("from")
        return found[0] if len(found) == 1 and re.fullmatch(ADDRESS, found[0]) else ""

    @property
    def subject(self) -> str:
        return " ".join(INVISIBLE.sub("", _decode_words(self.header("subject")[:2000])).split())[:300]

    @property
    def id(self) -> str:
        return next(iter(MESSAGE_ID.findall(self.header("message-id"))), "")

    @property
    def ancestors(self) -> list[str]:
        """The ids of the earlier mails in the thread, from the first to the parent."""
        parent = MESSAGE_ID.findall(self.header("in-reply-to"))[:1]
        return [each for each in MESSAGE_ID.findall(self.header("references")) if each not in parent] + parent

    @property
    def is_reply(self) -> bool:
        return bool(self.ancestors or REPLY.match(self.subject)) and not FORWARD.match(self.subject)


def read(raw: bytes) -> Mail:
    # The newer policies raise on malformed headers, which the oldest leaves as they are.
    message = email.message_from_bytes(raw, policy=email.policy.compat32)
    headers = [
        (name.lower(), " ".join(_decode(value.encode("ascii", "surrogateescape")).split())[:MAX_HEADER_LENGTH])
        for name, value in message.raw_items()
    ]
    contents = list(_contents(message))
    text = "\n\n".join(each.strip("\n") for each in contents if isinstance(each, str))
    files = [each for each in contents if isinstance(each, File)]
    return Mail(headers, abridge(text, MAX_BODY_LENGTH), files, message.get_content_type() == "multipart/report")


def _contents(part: Message) -> Iterator[str | File]:
    kind = part.get_content_type()
    if part.get_content_maintype() == "message" and part.is_multipart():
        inner = "".join(map(str, cast(list[Message], part.get_payload())))
        yield File(_file_name(part) or "message.eml", inner.encode(errors="replace"))
    elif part.is_multipart():
        children = [list(_contents(child)) for child in cast(list[Message], part.get_payload())]
        is_choice = kind == "multipart/alternative"
        # Alternatives have the same content, and the plainest comes first.
        chosen = next((c for c in children if any(isinstance(each, str) and each.strip() for each in c)), None)
        for child in children:
            yield from (each for each in child if not is_choice or child is chosen or isinstance(each, File))
    elif kind not in SIGNATURES:
        data, name = cast(bytes, part.get_payload(decode=True) or b""), _file_name(part)
        # A multipart that gets here has lost its boundary, so it is read as plain text.
        is_text = kind in ("text/plain", "text/html") or part.get_content_maintype() == "multipart"
        if is_text and not name and part.get_content_disposition() != "attachment":
            yield _text(part, data[: 4 * MAX_BODY_LENGTH])
            if len(data) > MAX_BODY_LENGTH:
                yield File(f"whole-body{mimetypes.guess_extension(kind) or '.txt'}", data)
        elif data:
            yield File(name or f"attachment{mimetypes.guess_extension(kind) or ''}", data)


def _text(part: Message, data: bytes) -> str:
    text = _decode(data, part.get_content_charset() or "").replace("\r\n", "\n")
    if part.get_content_type() == "text/html":
        return text_of(text[:MAX_BODY_LENGTH])
    return INVISIBLE.sub("", text)


def _file_name(part: Message) -> str:
    bare = Message()
    for name, value in part.raw_items():
        if name.lower() in ("content-type", "content-disposition"):
            bare[name] = " ".join(_decode(value.encode("ascii", "surrogateescape")).split())
    return _decode_words((bare.get_filename() or "")[:2000])


def _decode_words(value: str) -> str:
    """Undo RFC 2047's `=?charset?…?=`."""
    widened = re.sub(r"=\?([-\w]+)\?", lambda word: f"=?{SUPERSETS.get(word[1].lower(), word[1])}?", value)
    return str(email.policy.default.header_factory("subject", widened))


def _decode(data: bytes, label: str = "") -> str:
    """Decode text whose character set label may be missing, unknown or wrong."""
    declared = SUPERSETS.get(label, label)
    for charset in (declared, "utf-8"):
        with suppress(LookupError, ValueError):
            return data.decode(charset)
    with suppress(LookupError, ValueError):
        return data.decode(declared if declared != "us-ascii" else "", "replace")
    return data.decode("cp1252", "replace")
