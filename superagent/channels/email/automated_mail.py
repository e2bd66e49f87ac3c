"""Recognise mail from programs, such as bounces and absence notices. Answering it would start loops."""

import re

from superagent.channels.email.parser import Mail

BOUNCE_SENDER = re.compile(r"(?:mailer-daemon|mail-daemon|postmaster)@")
NO_REPLY = re.compile(r"[^@]*(?:no|do[-_.]?not)[-_.]?reply[^@]*@")
ABSENT_SUBJECT = re.compile(
    r"\W{0,3}(?:(?:re|aw):\s*)?(?:"
    r"(?:auto(?:matic|mated)?[- ]?(?:reply|response)|out of (?:the )?office|ooo)"
    r"\s*(?:$|[-:(\]]|until|from|auto|reply|notice|re:)"
    r"|auto:|automatische antwort|abwesenheitsnotiz|réponse automatique|respuesta automática|resposta automática"
    r"|risposta automatica|automatisch antwoord|автоматический ответ|автоответ"
    r"|(?:自动[回答]复|自動回覆|自動応答|자동 회신)"
    r"\s*(?:$|[:：\]】]))",
    re.IGNORECASE,
)
ABSENT_TEXT = re.compile(
    r"\bI(?: am|['’]m| will be) (?:currently )?(?:out of (?:the )?office|away (?:from|until)|on (?:\w+ )?"
    r"(?:leave|vacation|holiday))|this is an auto(?:matic|mated)?[- ]?(?:reply|response)"
    r"|ich bin .{0,40}(?:nicht im büro|abwesend)|je suis (?:actuellement )?absent|estoy fuera de la oficina"
    r"|我.{0,10}(?:休假中|正在休假|不在办公室)|这是.{0,15}自动回复",
    re.IGNORECASE,
)
# These two kinds are always ignored. A Rule may want the others.
IGNORED = {"bounce": "It is a bounce or a receipt.", "auto_reply": "It is an automatic reply or an absence notice."}


def kind_of(mail: Mail, words: str) -> str:
    """Return the Event's kind, which is `message` for mail from a person. `words` is the text without quotations."""
    submitted = re.split(r"[\s;(]", mail.header("auto-submitted").lower())[0]
    precedence = mail.header("precedence").lower()
    if mail.is_report or BOUNCE_SENDER.match(mail.sender) or mail.header("x-failed-recipients"):
        return "bounce"
    if (
        submitted == "auto-replied"
        or precedence == "auto_reply"
        or any(map(mail.header, ("x-autoreply", "x-autorespond")))
        or ABSENT_SUBJECT.match(mail.subject)
        or (mail.is_reply and not words.startswith("/") and ABSENT_TEXT.search(words[:200]))
    ):
        return "auto_reply"
    if mail.header("return-path") == "<>":
        return "bounce"
    if precedence == "list" or any(map(mail.header, ("list-id", "list-post", "list-unsubscribe", "mailing-list"))):
        return "list"
    if submitted not in ("", "no") or precedence in ("bulk", "junk") or NO_REPLY.match(mail.sender):
        return "automatic"
    return "message"
