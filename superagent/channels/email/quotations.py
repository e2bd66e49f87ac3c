"""Remove the quoted earlier mail and the signature from a reply.

mail-parser-reply cuts a reply off at its first list item; it, email-reply-parser and quotequail miss common quotations.
"""

import re
from itertools import groupby

from superagent.channels.email.parser import FORWARD, Mail

MAX_LINE_LENGTH = 400
SIGNATURE_LINES = 15
WROTE = re.compile(
    r"(?:wrote|writes|schrieb|a écrit|escribió|escreveu|ha scritto|schreef|skrev|napisał|написал|пишет|写道|寫道|작성)"
    r".*[:：]$|@.*>\s*[:：]$",
    re.IGNORECASE,
)
DATED = re.compile(r"\d{4}|\d:\d\d|@")
SEPARATOR = re.compile(
    r"-{2,}\s*(?:original(?: message)?|reply message|ursprüngliche nachricht|message d'origine|mensaje original"
    r"|mensagem original|messaggio originale|исходное сообщение|原始邮件|原始郵件|回复的原邮件|元のメッセージ)\s*-{2,}",
    re.IGNORECASE,
)
FORWARDED = re.compile(
    r"-{2,} ?(?:forwarded message|weitergeleitete nachricht|message transféré|转发的?邮件)|begin forwarded message",
    re.IGNORECASE,
)
FROM = "from|von|de|da|van|от|发件人|寄件者|差出人|보낸 사람"
OTHER = (
    "sent|date|to|cc|subject|gesendet|datum|an|betreff|envoyé|à|objet|enviado(?: el)?|para|asunto|assunto"
    "|inviato|oggetto|verzonden|aan|onderwerp|отправлено|кому|тема"
    "|发送时间|日期|时间|收件人|抄送|主题|寄件日期|收件者|主旨|送信日時|宛先|件名"
)
FROM_FIELD = re.compile(rf"\*?(?:{FROM})\s?\*?[:：]", re.IGNORECASE)
FIELD = re.compile(rf"\*?(?:{FROM}|{OTHER})\s?\*?[:：]", re.IGNORECASE)
SENT_FROM = re.compile(
    r"(?:sent from (?:my|mail for|outlook|yahoo)|get outlook for|envoyé de mon|enviado desde mi|отправлено с) .{1,40}"
    r"|von meinem .{1,30} gesendet|(?:发自我的|获取 ?outlook).{1,20}|从我的.{1,20}发送|iphoneから送信",
    re.IGNORECASE,
)


def new_text(mail: Mail) -> str:
    """Return the sender's text. Quotations stay in a first mail, in a forward, and between inline answers."""
    lines = mail.text.split("\n")
    end = _start_of_copy(lines)
    if FORWARD.match(mail.subject) or any(FORWARDED.match(line.strip()) for line in lines[:end]):
        return mail.text.strip()
    return "\n".join(_without_signature(_without_quotation(lines[:end]) if mail.is_reply else lines[:end])).strip()


def quotes_earlier_mail(mail: Mail) -> bool:
    lines = mail.text.split("\n")
    return mail.is_reply or _start_of_copy(lines) < len(lines)


def _start_of_copy(lines: list[str]) -> int:
    """Return the line where an earlier mail starts without `>` marks, under a separator or a block of its headers."""
    heads = [line.strip()[:MAX_LINE_LENGTH] for line in lines]
    for number, line in enumerate(heads):
        if SEPARATOR.fullmatch(line):
            return number
        if FIELD.match(line):
            fields = [near for near in heads[number : number + 5] if FIELD.match(near)]
            if len(fields) >= 3 and any(map(FROM_FIELD.match, fields)):
                return number
    return len(lines)


def _without_quotation(lines: list[str]) -> list[str]:
    blocks = _blocks(lines)
    quotations = [number for number, (quoted, _) in enumerate(blocks) if quoted]
    if not quotations:
        return lines
    last = quotations[-1]
    before = [line for _, block in blocks[:last] for line in block]
    after = [line for _, block in blocks[last + 1 :] for line in block]
    introduced = _without_attribution(before)
    if not _without_signature(after) or (len(quotations) == 1 and introduced != before):
        return introduced + after
    return lines


def _blocks(lines: list[str]) -> list[tuple[bool, list[str]]]:
    """Group the lines into quoted and unquoted runs. A blank line goes with the line above it."""
    marked, quoted = [], False
    for line in lines:
        if line.strip():
            # A run that begins with `>>> ` is Python's prompt, not a quotation.
            quoted = line.startswith(">") and (quoted or not line.startswith(">>> "))
        marked.append((quoted, line))
    return [(quoted, [line for _, line in run]) for quoted, run in groupby(marked, key=lambda pair: pair[0])]


def _without_attribution(lines: list[str]) -> list[str]:
    """Drop a closing "On Monday, Ana wrote:", which may be wrapped over two lines."""
    kept = "\n".join(lines).rstrip().split("\n")
    last, above = kept[-1].strip(), kept[-2].strip() if len(kept) > 1 else ""
    wrapped = re.match(r"(?:On|Am|Le|El|Em|Il|Op) .*\d|在 ?\d{4}|\d+[./年-]\d+[./月-]\d", above[:MAX_LINE_LENGTH])
    whole = re.match(r"(?:On|Am|Le|El|Em|Il|Op) |在|\d+[./年-]\d", last)
    count = 2 if wrapped and not whole else 1
    line = " ".join(map(str.strip, kept[-count:]))
    if len(line) <= MAX_LINE_LENGTH and WROTE.search(line) and (whole or DATED.search(line)):
        return kept[:-count]
    return lines


def _without_signature(lines: list[str]) -> list[str]:
    kept = "\n".join(lines).rstrip().split("\n")
    for number in range(max(0, len(kept) - SIGNATURE_LINES), len(kept)):
        if kept[number].rstrip() == "--":
            kept = kept[:number]
            break
    while kept and (not kept[-1].strip(" _-\t") or SENT_FROM.fullmatch(kept[-1].strip())):
        kept.pop()
    return kept
