"""Full-text search for the Passages that recall starts from. It ranks a few thousand, however large the index is."""

import math
from dataclasses import dataclass

from django.db import connection

from tasks.recall.visibility import VISIBLE_SQL, RecallAccess
from tasks.recall.words import searchable

QUERY_CHARACTERS = 2000
MOST_WORDS = 24
RANKED = 3000

_COUNTS = """
SELECT word, count FROM tasks_word
WHERE word = ANY(tsvector_to_array(to_tsvector('english', %s)) || ''::text) ORDER BY count, word
"""
# BM25 with each word counted once.
_SCORE = "({matched}) * 2.2 / (1 + 1.2 * (0.6 + 0.4 * least(length(p.words), 200) / 30.0))"


@dataclass(frozen=True)
class Query:
    """The query's words that are in the index, rarest first, each with its number of Passages and its weight."""

    words: list[tuple[str, int, float]]

    @classmethod
    def read(cls, text: str) -> "Query":
        with connection.cursor() as cursor:
            cursor.execute(_COUNTS, [searchable(text[:QUERY_CHARACTERS])])
            counts = dict(cursor.fetchall())
        total = counts.pop("", 0)
        words = [(f"'{w}'", count, math.log(1 + (total - count + 0.5) / (count + 0.5))) for w, count in counts.items()]
        return cls(words[:MOST_WORDS])

    @property
    def score(self) -> str:
        """SQL for how well the Passage `p` fits."""
        matched = " + ".join(f"(p.words @@ %(word{n})s::tsquery)::int * {w}" for n, (*_, w) in enumerate(self.words))
        return _SCORE.format(matched=matched)

    @property
    def parameters(self) -> dict[str, str]:
        return {f"word{n}": word for n, (word, *_) in enumerate(self.words)}


@dataclass(frozen=True)
class Match:
    id: int
    reference: str
    score: float


def search(query: Query, access: RecallAccess, most: int) -> list[Match]:
    if not query.words:
        return []
    queries = _candidate_queries(query)
    # With a plain LIMIT, the planner would scan the table from its start instead of using the index.
    candidates = " UNION ".join(
        f"""(WITH matching AS MATERIALIZED (
            SELECT p.id FROM tasks_passage p WHERE p.words @@ %(candidates{n})s::tsquery AND {VISIBLE_SQL})
        SELECT id FROM matching LIMIT {RANKED})"""
        for n in range(len(queries))
    )
    sql = f"""SELECT p.id, p.reference, ({query.score})::float AS score FROM tasks_passage p
        WHERE p.id = ANY(ARRAY({candidates})) ORDER BY score DESC, p.time DESC LIMIT {most}"""
    with connection.cursor() as cursor:
        cursor.execute(
            sql, {**query.parameters, **access.parameters, **{f"candidates{n}": each for n, each in enumerate(queries)}}
        )
        return [Match(*row) for row in cursor.fetchall()]


def _candidate_queries(query: Query) -> list[str]:
    """Return tsqueries that match any of the rare words, or the two rarest of the common words together."""
    rare, total = [], 0
    for word, count, _ in query.words:
        if (total := total + count) <= RANKED:
            rare.append(word)
    common = [word for word, *_ in query.words[len(rare) :]]
    queries = [" | ".join(rare) if rare else common[0]]
    if len(common) > 1 or (rare and common):
        queries.append(" & ".join(common[:2]))
    return queries
