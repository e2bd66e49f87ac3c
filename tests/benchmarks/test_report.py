import pytest

from benchmarks import report
from benchmarks.results import DBOS, FLOOR, PRODUCT, Results, Target, percentile


def test_a_target_is_judged_by_the_median_of_each_runs_ratio():
    results = Results()
    for ours, theirs in [(10, 8), (1200, 1000), (9, 3)]:
        results.add(PRODUCT, {"ms": ours})
        results.add(DBOS, {"ms": theirs})
    ratios = results.against(DBOS, "ms")
    targets = [
        Target("on the limit", ratios, "at most", 1.25, "×"),
        Target("not under it", ratios, "under", 1.25, "×"),
        Target("either", ratios, "at least", 2, "×", otherwise=Target("", [4], "at most", 10, " ms")),
        Target("a side that was left out", results.against(FLOOR, "ms"), "at most", 1),
    ]

    assert report.tables(results, targets).splitlines() == [
        "|  | target | measured | met |",
        "| --- | --- | --- | --- |",
        "| on the limit | at most 1.25× | 1.25× (1.2 to 3) | yes |",
        "| not under it | under 1.25× | 1.25× (1.2 to 3) | **no** |",
        "| either | at least 2×, or at most 10 ms | 1.25× (1.2 to 3); 4 ms | yes |",
        "",
        "|  | superagent | DBOS |",
        "| --- | --- | --- |",
        "| ms | 10 (9 to 1,200) | 8 (3 to 1,000) |",
    ]


def test_a_percentile_is_the_nearest_rank():
    assert [percentile(range(30, 0, -1), percent) for percent in (50, 95, 100)] == [15, 29, 30]


def test_a_measure_replaces_only_its_own_part_of_the_page():
    page = "<!-- a -->\nold\n<!-- /a -->\nProse.\n<!-- b -->\nkept\n<!-- /b -->\n"

    assert report.replaced(page, "a", "new") == page.replace("old", "new")
    with pytest.raises(ValueError, match="lacks the markers"):
        report.replaced(page, "c", "new")
