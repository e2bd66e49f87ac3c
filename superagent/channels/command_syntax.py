"""The slash commands that people can type in any channel. `ingest.slash_commands` runs them."""

import re

_START = r"\s*(?:@\S+\s+)?[/／]"
STOP = re.compile(rf"{_START}stop(?:\s+(\w{{12}}))?[\s.!。！]*", re.IGNORECASE)
DECIDE = re.compile(
    rf"{_START}(approve|always|reject|info|escalate)\s+(\w{{12}})\b[\s:,.]*(.*)", re.IGNORECASE | re.DOTALL
)
LINK = re.compile(rf"{_START}link\s+(\w+)\s*", re.IGNORECASE)
