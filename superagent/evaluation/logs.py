"""Reads chat logs in which each message is labelled with its true Thread."""

from datetime import UTC, datetime
from pathlib import Path

from pydantic import BaseModel, Field, StrictInt, StrictStr

from superagent.evaluation.json_lines import read_rows
from superagent.ingest.threads.matching import Line


class Entry(BaseModel):
    """One line of a log. Each description ends the sentence that refuses a wrong value."""

    time: datetime = Field(description="a time such as 2026-01-31T09:30:00Z")
    author: StrictStr | None = Field(description="a string, or null for a system line")
    text: StrictStr = Field(description="a string")
    thread: StrictInt | StrictStr = Field(description="a whole number or a string")


def read_logs(path: Path) -> dict[Path, list[Line]]:
    """The log in a file, or those in a folder's `.jsonl` files."""
    logs = read_rows(path, Entry, plural="messages")
    return {file: [_line(entry) for entry in entries] for file, entries in logs.items()}


def _line(entry: Entry) -> Line:
    time = entry.time if entry.time.tzinfo else entry.time.replace(tzinfo=UTC)
    # The prefix keeps an empty label from meaning "in no Thread".
    return Line(entry.author, entry.text, time.timestamp(), f"true-{entry.thread}")
