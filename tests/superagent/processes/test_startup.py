"""What a process waits for before it serves."""

from superagent.processes import startup
from tasks.apps import _add_built_ins
from tasks.models import Platform, Quota, Role


def test_a_process_waits_for_the_rows_that_follow_the_last_migration(db):
    for model in (Platform, Quota, Role):
        model.objects.all().delete()
    assert startup._waiting_for() == "`superagent migrate`"
    _add_built_ins()
    assert not startup._waiting_for()
