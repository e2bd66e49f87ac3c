"""Shorten an Event to the size limits. Services cannot be asked to send less, so the full content is attached."""

import json
from dataclasses import dataclass
from itertools import islice
from typing import Any

from tasks import limits
from tasks.actions.execution import artifacts
from tasks.models import Artifact, Event

# This key marks a payload that was shortened.
ABRIDGED = "superagent_abridged"
# Pairs of (longest string, most items in a list or an object), tried in turn until the payload fits.
_SIZES = ((10_000, 1000), (1000, 1000), (1000, 100), (200, 50), (200, 10), (0, 0))


@dataclass(frozen=True)
class Fitted:
    text: str
    payload: dict[str, Any]
    wholes: dict[str, str]  # the full content of each shortened part, by attachment name

    def attach_to(self, event: Event) -> None:
        for name, whole in self.wholes.items():
            artifacts.attach_whole(event, name, whole)


def fit(text: str, payload: dict[str, Any]) -> Fitted:
    wholes, note = {}, ""
    if len(whole := _as_json(payload)) > limits.PAYLOAD_CHARACTERS:
        parts = (_shortened(payload, *sizes) for sizes in _SIZES)
        payload = next(part for part in parts if len(_as_json(part)) <= limits.PAYLOAD_CHARACTERS) | {ABRIDGED: True}
        wholes[Artifact.WHOLE_PAYLOAD] = whole
        note = f"\n[The payload has {len(whole):,} characters; the whole is in {_attached(Artifact.WHOLE_PAYLOAD)}.]"
    if len(text) > (room := limits.MESSAGE_CHARACTERS - len(note)):
        wholes[Artifact.WHOLE_TEXT] = text
        text = limits.abridge(text, room, _attached(Artifact.WHOLE_TEXT))
    return Fitted(text + note, payload, wholes)


def _attached(name: str) -> str:
    return f"the attachment {name}"


def _as_json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"))


def _shortened(value: Any, characters: int, items: int) -> Any:
    if isinstance(value, dict):
        return {key: _shortened(each, characters, items) for key, each in islice(value.items(), items)}
    if isinstance(value, list):
        return [_shortened(each, characters, items) for each in value[:items]]
    return limits.abridge(value, characters) if isinstance(value, str) else value
