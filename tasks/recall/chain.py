"""Chain of Recall: search for Passages, then follow their links to related Passages that use other words."""

import math
from collections import Counter
from dataclasses import dataclass, replace
from datetime import datetime

from django.db import connection

from tasks.models import Link, Passage, Retraction
from tasks.recall.search import Query, search
from tasks.recall.visibility import VISIBLE_SQL, RecallAccess
from tasks.recall.words import excerpt
from tasks.text.templates import render_macro

HOPS = 3
TOKENS = 2000
EXCERPT_CHARACTERS = 600
_ENTRY_POINTS = 20
_FOLLOWED = 5
_NEIGHBOURS = 20
# How much of a Passage's score passes to one that it is linked with.
_LINK_WEIGHT = 0.7

# For each name: its own Passage, and the newest that link to it. Hidden Passages do not count towards the limit.
# It has no joins: in a new database with no statistics yet, the planner would nest them in a way that takes seconds.
_FIND_NEIGHBOURS = """
SELECT name, found.* FROM unnest(%(names)s::text[]) AS name, LATERAL (
    SELECT id FROM tasks_passage WHERE reference = name
    UNION (
        SELECT passage_id FROM tasks_link
        WHERE target = name AND (SELECT {seen} FROM tasks_passage p WHERE p.id = passage_id)
        ORDER BY passage_id DESC LIMIT {most}
    )
) AS near, LATERAL (
    SELECT p.id, p.reference, ({score})::float FROM tasks_passage p WHERE p.id = near.id AND {seen} LIMIT 1
) AS found
"""


@dataclass(frozen=True)
class Hit:
    reference: str
    project: str | None
    author: str
    time: datetime
    excerpt: str
    # The references that led here, from the one that search found. Empty if search found this one.
    path: list[str]
    audience: str
    outdated: bool = False  # It repeats a Memory that was later corrected.


@dataclass(frozen=True)
class _Reached:
    reference: str
    score: float
    path: list[str]


def recall(
    text: str, access: RecallAccess, *, most: int = 10, tokens: int | None = TOKENS, hops: int = HOPS
) -> list[Hit]:
    query = Query.read(text)
    reached = {match.id: _Reached(match.reference, match.score, []) for match in search(query, access, _ENTRY_POINTS)}
    followed: set[int] = set()
    for _ in range(hops):
        if frontier := [id for id in _best(reached)[: _FOLLOWED + len(followed)] if id not in followed][:_FOLLOWED]:
            followed.update(frontier)
            _follow(frontier, reached, query, access)

    best, budget = _best(reached)[:most], math.inf if tokens is None else tokens * 3
    rows = Passage.objects.select_related("project").defer("words").in_bulk(best)
    found = [_hit(rows[id], text, reached[id].path) for id in best if id in rows]
    if outdated := retracted([hit.reference for hit in found]):
        found = [*corrections(outdated, access), *(_marked(hit, outdated) for hit in found)]
    hits: dict[str, Hit] = {}
    for hit in found:
        if hit.reference not in hits and (budget := budget - len(hit.excerpt.encode()) - 60) < 0 and hits:
            break
        hits.setdefault(hit.reference, hit)
    return list(hits.values())[:most]


def retracted(references: list[str]) -> dict[str, str]:
    """Map each reference that repeats an outdated Memory to the correction, or to "" if the Memory was deleted."""
    rows = Retraction.objects.filter(reference__in=references).values_list("reference", "correction")
    return {reference: f"memory:{id}" if id else "" for reference, id in rows}


def corrections(outdated: dict[str, str], access: RecallAccess) -> list[Hit]:
    rows = access.passages().filter(reference__in=outdated.values()).select_related("project").defer("words")
    return [_hit(row, "", []) for row in rows.order_by("-time")]


def mark(text: str, correction: str) -> str:
    return render_macro("prompts/recall.j2", "outdated", text=text, correction=correction)


def _marked(hit: Hit, outdated: dict[str, str]) -> Hit:
    if hit.reference not in outdated:
        return hit
    return replace(hit, excerpt=mark(hit.excerpt, outdated[hit.reference]), outdated=True)


def _hit(row: Passage, query: str, path: list[str]) -> Hit:
    project, shown = row.project.name if row.project else None, excerpt(row.text, query, EXCERPT_CHARACTERS)
    return Hit(row.reference, project, row.author, row.time, shown, path, row.audience)


def _best(reached: dict[int, _Reached]) -> list[int]:
    return sorted(reached, key=lambda id: -reached[id].score)


def _follow(frontier: list[int], reached: dict[int, _Reached], query: Query, access: RecallAccess) -> None:
    """Add the Passages linked with `frontier` to `reached`. No path goes through a Passage hidden from the asker."""
    leads = {reached[id].reference: reached[id] for id in frontier}
    for id, target in Link.objects.filter(passage__in=frontier).values_list("passage", "target"):
        if target not in leads or leads[target].score < reached[id].score:
            leads[target] = reached[id]
    with connection.cursor() as cursor:
        sql = _FIND_NEIGHBOURS.format(score=query.score, most=_NEIGHBOURS, seen=VISIBLE_SQL)
        cursor.execute(sql, {**query.parameters, **access.parameters, "names": list(leads)})
        rows = cursor.fetchall()
    neighbour_counts = Counter(name for name, *_ in rows)
    for name, id, reference, own in rows:
        lead = leads[name]
        if reference == lead.reference or reference in lead.path:
            continue
        # Sharing a long Thread or a much-cited URL is weaker evidence than a direct link.
        share = _LINK_WEIGHT / (1 if name == reference else max(1, math.log2(neighbour_counts[name])))
        # A neighbour gains a fraction of the difference, so it never outranks the Passage that led to it.
        score = own + share * (lead.score - own)
        if score > own and (id not in reached or score > reached[id].score):
            through = [] if name in (reference, lead.reference) else [name]
            # What search found by itself needs no path.
            path = [] if id in reached and not reached[id].path else [*lead.path, lead.reference, *through]
            reached[id] = _Reached(reference, score, path)
