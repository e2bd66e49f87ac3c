"""Read data sets in JSON Lines format."""

import codecs
from pathlib import Path
from typing import TypeVar

from pydantic import BaseModel, ValidationError

Row = TypeVar("Row", bound=BaseModel)


class DataError(Exception):
    """A data set cannot be read. The message says where and why."""


def read_rows(path: Path, model: type[Row], *, plural: str) -> dict[Path, list[Row]]:
    """Return the rows of a file, or of a folder's `.jsonl` files.

    Each field's description completes the error message '"FIELD" must be …'.
    """
    if not path.exists():
        raise DataError(f"{path} does not exist: name a .jsonl log, or a folder of them.")
    files = sorted(file for file in path.iterdir() if file.suffix == ".jsonl") if path.is_dir() else [path]
    if not files:
        raise DataError(f"{path} holds no .jsonl file: name a log, or the folder that the logs are in.")
    found = {file: rows for file in files if (rows := _read(file, model))}
    if not found:
        raise DataError(f"{path} holds no {plural}.")
    return found


def _read(file: Path, model: type[Row]) -> list[Row]:
    # Not `splitlines`: a text may hold Unicode's other line ends.
    lines = file.read_bytes().removeprefix(codecs.BOM_UTF8).split(b"\n")
    return [_parse(line, model, f"{file}, line {number}") for number, line in enumerate(lines, 1) if line.strip()]


def _parse(line: bytes, model: type[Row], place: str) -> Row:
    try:
        return model.model_validate_json(line)
    except ValidationError as error:
        if not (location := error.errors()[0]["loc"]):
            raise DataError(f"{place}: expected one JSON object, in UTF-8.") from None
        field = str(location[0])
        item = f" (see item {location[1] + 1})" if len(location) > 1 and isinstance(location[1], int) else ""
        raise DataError(f'{place}: "{field}" must be {model.model_fields[field].description}{item}.') from None
