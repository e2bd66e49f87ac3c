import pytest
from django.db import connection, transaction

from superagent.notifications import notice_policy
from tasks.actions.locks import serialize
from tasks.actions.outbox.notices import for_the_team
from tasks.models import Notice, Project
from tests.record import at_once, new_task

pytestmark = pytest.mark.django_db(transaction=True)


def test_a_slow_dispatch_holds_up_no_other_delivery_job_and_the_next_takes_what_was_left():
    project = new_task().project
    Project.objects.filter(id=project.id).update(notify="api:ops")
    for_the_team(Project.objects.get(id=project.id), "The disk is full.")

    @transaction.atomic
    def dispatch_or_fail():
        with connection.cursor() as cursor:
            cursor.execute("SET LOCAL lock_timeout = 1")
        notice_policy.dispatch()

    with transaction.atomic():
        serialize("notices")
        assert at_once(dispatch_or_fail) == [None]
    assert Notice.objects.get().state == Notice.State.NEW
    notice_policy.dispatch()
    assert Notice.objects.get().state != Notice.State.NEW
