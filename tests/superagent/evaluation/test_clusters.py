from collections import Counter
from itertools import permutations

import pytest
from hypothesis import given
from hypothesis import strategies as st

from superagent.evaluation.clusters import one_to_one, vi


def overlaps(found, true):
    return Counter(zip(found, true, strict=True))


@pytest.mark.parametrize(("found", "true"), [("aabbc", "xxyyz"), ("a", "x")])
def test_the_same_grouping_under_other_names_scores_one(found, true):
    assert one_to_one(overlaps(found, true)) == vi(overlaps(found, true)) == 1


def test_the_pairing_gives_up_the_largest_overlap_when_that_covers_more():
    assert one_to_one(overlaps("aaaaabb", "xxxyyxx")) == 4 / 7


@given(st.lists(st.tuples(st.integers(0, 4), st.integers(0, 4)), min_size=1, max_size=30))
def test_the_pairing_is_the_best_of_all_pairings(labels):
    shared = Counter(labels)
    best = max(sum(shared[pair] for pair in enumerate(order)) for order in permutations(range(5)))
    assert one_to_one(shared) == best / len(labels)


@pytest.mark.parametrize(
    ("found", "true", "expected"), [("aaaa", "wxyz", 0), ("aaaa", "xxyy", 0.5), ("abab", "xxyy", 0)]
)
def test_vi_is_one_less_the_bits_lost_and_gained_over_the_most_possible(found, true, expected):
    assert vi(overlaps(found, true)) == pytest.approx(expected)
