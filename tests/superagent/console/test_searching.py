import pytest

from tasks.models import Task
from tests.record import new_task


@pytest.mark.parametrize(
    ("words", "found"), [("CHECKout", 1), ("CAFÉ", 1), ("结账", 1), ("100%", 1), ("1_0", 0), ("zebra", 0)]
)
def test_a_search_ignores_case_in_any_script_and_has_no_wildcards(console, words, found):
    new_task("Make the café's Checkout (结账页) 100% right.")
    assert Task.objects.filter(goal__mentions=words).count() == found
    assert ("100% right" in console.get("/admin/tasks/task/", {"q": words}).text) == bool(found)
