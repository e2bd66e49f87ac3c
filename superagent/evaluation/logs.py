"""Reads chat logs in which each message is labelled with its true Thread."""

import codecs
from datetime import UTC, datetime
from pathlib import Path

from pydantic import BaseModel, Field, StrictInt, StrictStr, ValidationError

from superagent.evaluation.errors import DataError
from superagent.router.matching import Line


class Entry(BaseModel):
    """One line of a log. Each description ends the sentence that refuses a wrong value."""

    time: datetime = Field(description="a time such as 2026-01-31T09:30:00Z")
    author: StrictStr | None = Field(description="a string, or null for a system line")
    text: StrictStr = Field(description="a string")
    thread: StrictInt | StrictStr = Field(description="a whole number or a string")


def read_logs(path: Path) -> dict[Path, list[Line]]:
    """The log in a file, or those in a folder's `.jsonl` files."""
    if not path.exists():
        raise DataError(f"{path} does not exist: name a .jsonl log, or a folder of them.")
    files = sorted(file for file in path.iterdir() if file.suffix == ".jsonl") if path.is_dir() else [path]
    if not files:
        raise DataError(f"{path} holds no .jsonl file: name a log, or the folder that the logs are in.")
    logs = {file: log for file in files if (log := _read_log(file))}
    if not logs:
        raise DataError(f"{path} holds no messages.")
    return logs


def _read_log(file: Path) -> list[Line]:
    # Not `splitlines`: a message's text may hold Unicode's other line ends.
    rows = file.read_bytes().removeprefix(codecs.BOM_UTF8).split(b"\n")
    return [_parse(row, f"{file}, line {number}") for number, row in enumerate(rows, 1) if row.strip()]


def _parse(row: bytes, place: str) -> Line:
    try:
        entry = Entry.model_validate_json(row)
    except ValidationError as error:
        if not (location := error.errors()[0]["loc"]):
            raise DataError(f"{place}: expected one JSON object, in UTF-8.") from None
        field = str(location[0])
        raise DataError(f'{place}: "{field}" must be {Entry.model_fields[field].description}.') from None
    time = entry.time if entry.time.tzinfo else entry.time.replace(tzinfo=UTC)
    # The prefix keeps an empty label from meaning "in no Thread".
    return Line(entry.author, entry.text, time.timestamp(), f"true-{entry.thread}")
