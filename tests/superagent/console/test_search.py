from datetime import timedelta

import pytest
from django.utils import timezone

from tasks.models import Task
from tests.record import new_task


@pytest.mark.parametrize(
    ("words", "found"), [("CHECKout", 1), ("CAFÉ", 1), ("结账", 1), ("100%", 1), ("1_0", 0), ("zebra", 0)]
)
def test_a_search_ignores_case_in_any_script_and_has_no_wildcards(console, words, found):
    new_task("Make the café's Checkout (结账页) 100% right.")
    assert Task.objects.filter(goal__mentions=words).count() == found
    assert ("100% right" in console.get("/admin/tasks/task/", {"q": words}).text) == bool(found)


def test_a_search_reads_only_the_latest_goals_but_finds_any_id(console, monkeypatch):
    monkeypatch.setattr("superagent.console.admin.tasks.SEARCHED", 2)
    old, middle, new = (new_task("Mend the checkout.") for _ in range(3))
    for days, task in enumerate((new, middle, old)):
        Task.objects.filter(id=task.id).update(created_at=timezone.now() - timedelta(days=days))

    def found(words):
        return list(console.get("/admin/tasks/task/", {"q": words}).context["cl"].result_list)

    assert (found("checkout"), found(f" {old.id} ")) == ([new, middle], [old])
