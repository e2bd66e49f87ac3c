"""The parser of request bodies."""

from collections.abc import Mapping
from typing import IO, Any

from rest_framework.exceptions import ParseError
from rest_framework.parsers import JSONParser

from tasks.text.cleaning import clean


class CleanJSONParser(JSONParser):
    """Parses JSON, and replaces the characters that PostgreSQL refuses."""

    def parse(
        self, stream: IO[Any], media_type: str | None = None, parser_context: Mapping[str, Any] | None = None
    ) -> Any:
        try:
            return clean(super().parse(stream, media_type, parser_context))
        except RecursionError:
            raise ParseError("The JSON is nested too deeply.") from None
