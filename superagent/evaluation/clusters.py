"""Measure how well two groupings of messages agree, from the number that each found and true Thread share."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator, Mapping
from math import log2

from munkres import Munkres

Overlaps = Mapping[tuple[Hashable, Hashable], int]


def one_to_one(overlaps: Overlaps) -> float:
    """Return the share of messages that the best one-to-one pairing of found and true Threads covers."""
    covered = 0
    for table in _tables(overlaps):
        pairs = Munkres().compute([[-shared for shared in row] for row in table])
        covered += sum(table[row][column] for row, column in pairs)
    return covered / sum(overlaps.values())


def vi(overlaps: Overlaps) -> float:
    """Return 1 minus the variation of information, scaled by its maximum."""
    found_sizes: Counter[Hashable] = Counter()
    true_sizes: Counter[Hashable] = Counter()
    for (found, true), shared in overlaps.items():
        found_sizes[found] += shared
        true_sizes[true] += shared
    total = found_sizes.total()
    variation = sum(n * log2(found_sizes[found] * true_sizes[true] / n**2) for (found, true), n in overlaps.items())
    return 1 - variation / total / log2(total) if total > 1 else 1.0


def _tables(overlaps: Overlaps) -> Iterator[list[list[int]]]:
    """Yield a table for each connected set of Threads. Pairing takes cubic time, and these sets are small."""
    trues_of, founds_of = defaultdict(set), defaultdict(set)
    for found, true in overlaps:
        trues_of[found].add(true)
        founds_of[true].add(found)
    left = set(trues_of)
    while left:
        rows = [left.pop()]
        columns: set[Hashable] = set()
        for found in rows:  # `rows` grows during the loop.
            for true in trues_of[found] - columns:
                columns.add(true)
                rows += founds_of[true] & left
                left -= founds_of[true]
        yield [[overlaps.get((found, true), 0) for true in columns] for found in rows]
