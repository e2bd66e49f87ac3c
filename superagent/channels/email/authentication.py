"""Whether a From line is proved, by the Authentication-Results header (RFC 8601) that our own server put on top."""

import re

from superagent.channels.email.parser import Mail

LONGEST_HEADER = 10_000


def doubt(mail: Mail, receiving_server: str) -> str:
    """Why the sender is not proved, or nothing if they are."""
    if not mail.sender:
        return "its From line does not hold exactly one plain address"
    # Any header below the topmost may be the sender's own work.
    statements = _statements(mail.header("authentication-results"))
    if not statements:
        return "it has no readable Authentication-Results header"
    server, *results = statements
    if server[:1] != [receiving_server]:
        return f"its topmost Authentication-Results header is by {' '.join(server)[:80]!r}, not by {receiving_server}"
    domain = mail.sender.rpartition("@")[2]
    outcomes = {words[0] for words in results if words}
    if "dmarc=fail" in outcomes or not any(_vouches_for(words) == domain for words in results if words):
        return f"{receiving_server} found no passing DMARC, DKIM or SPF for {domain}"
    return ""


def _vouches_for(words: list[str]) -> str:
    facts = {name: value for name, _, value in (word.partition("=") for word in reversed(words))}
    identity = {
        "dmarc=pass": facts.get("header.from"),
        "dkim=pass": facts.get("header.d") or facts.get("header.i"),
        "spf=pass": facts.get("smtp.mailfrom"),
    }.get(words[0])
    return (identity or "").rpartition("@")[2]


def _statements(header: str) -> list[list[str]]:
    """The words of each statement. Comments and quoted strings repeat what the sender chose, so they make no words."""
    kept, depth, quoted = [], 0, False
    for piece in re.findall(r"\\.|.", header.lower()) if len(header) <= LONGEST_HEADER else ():
        if piece == '"' and not depth:
            quoted = not quoted
        elif quoted:
            kept.append(piece if re.fullmatch(r"[\w.@-]", piece) else "_")
        elif piece in ("(", ")"):
            depth += 1 if piece == "(" else -1
            if depth < 0:
                return []
            kept.append(" ")
        elif not depth:
            kept.append(piece if len(piece) == 1 else "_")
    if depth or quoted or not kept:
        return []
    return [statement.split() for statement in "".join(kept).split(";")]
