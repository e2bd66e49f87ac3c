"""A Prepared query must answer just as the ORM does."""

from datetime import timedelta

import pytest
from django.db import IntegrityError, connection, transaction
from django.db.models import F
from django.db.models.functions import Now
from django.utils import timezone

from tasks.models import Event, Project
from tasks.postgres.prepared import Prepared, each_of, insert

AWKWARD = [
    "100%",
    "%s",
    "%(0)s",
    "%%",
    "it's",
    "back\\slash",
    "$1",
    "'; DROP TABLE tasks_event; --",
    "{a,b}",
    "中文",
    "",
]


@pytest.fixture
def new(db):
    project = Project.objects.create(name="shop")

    def new(key, **fields):
        return Event(key=key, digest=key, project=project, time=timezone.now(), **fields)

    return new


def stored(event):
    assert insert(event)
    return event


def fields_of(row):
    return {field.attname: getattr(row, field.attname) for field in row._meta.concrete_fields if not field.generated}


@pytest.mark.parametrize("text", AWKWARD)
def test_a_text_stays_text_as_a_value_a_constant_and_in_a_list(new, text):
    ids = {each: stored(new(f"key {each}", text=each)).id for each in AWKWARD}
    keys = Event.objects.values_list("id", flat=True)
    assert Prepared(lambda text: keys.filter(text=text)).all(text) == [ids[text]]
    assert Prepared(lambda: keys.filter(text=text)).all() == [ids[text]]
    assert Prepared(lambda texts: keys.filter(text__in=each_of(texts))).all([text, "absent"]) == [ids[text]]
    containing = Prepared(lambda: keys.filter(text__contains=text).order_by("id"))
    assert containing.all() == [id for each, id in ids.items() if text in each]


def test_rows_come_as_the_orm_makes_them(new, django_assert_num_queries):
    event = stored(new("one", payload={"list": [1, None, "%s"]}, priority=3))
    assert event.id and event.created_at and not event._state.adding
    assert fields_of(event) == fields_of(Event.objects.get())

    whole = Prepared(lambda id: Event.objects.filter(id=id).select_related("project", "task"))
    with django_assert_num_queries(1):
        found = whole.first(event.id)
        assert (fields_of(found), found.project.name, found.task) == (fields_of(event), "shop", None)
    part = Prepared(lambda: Event.objects.only("key")).first()
    assert part.key == "one" and "payload" in part.get_deferred_fields()
    assert Prepared(lambda: Event.objects.values_list("payload", "time")).all() == [(event.payload, event.time)]
    assert whole.exists(event.id) and not whole.exists(event.id + 1)
    assert whole.first(None) is None and whole.all(event.id + 1) == []


def test_a_filter_that_nothing_can_match_gives_no_rows(new):
    stored(new("one"))
    for nothing in ({"id__in": []}, {"project__in": Project.objects.filter(name__in=[])}):
        by_key = Prepared(lambda key, nothing=nothing: Event.objects.filter(key=key, **nothing))
        assert by_key.all("one") == [] and not by_key.exists("one")


def test_an_update_changes_only_what_it_matches(new):
    one, other = stored(new("one", handed_back={"task": "x"})), stored(new("other"))
    by_key = Prepared(lambda key: Event.objects.filter(key=key))
    later = Now() + timedelta(hours=1)
    for more in (1, 2):
        changes = {"tries": F("tries") + more, "due_at": later, "payload": {"a": more}, "handed_back": None}
        assert by_key.update("one", **changes, project=one.project) == 1
    assert by_key.update("absent", tries=9) == 0

    one.refresh_from_db()
    assert (one.tries, one.payload) == (3, {"a": 2}) and one.due_at > timezone.now()
    assert Event.objects.filter(handed_back__isnull=True).count() == 2
    assert fields_of(Event.objects.get(key="other")) == fields_of(other)


def test_a_taken_key_is_an_error_unless_that_is_expected(new):
    stored(new("one"))
    twin = new("one")
    assert not insert(twin, unless_present=True) and twin.id is None
    with pytest.raises(IntegrityError), transaction.atomic():
        insert(twin)


def test_postgresql_keeps_the_statement(new):
    by_place = Prepared(lambda place: Event.objects.filter(place=place).values_list("closes"))
    for place in ("here", "there"):
        by_place.all(place)
    with connection.cursor() as cursor:
        cursor.execute("SELECT statement, generic_plans + custom_plans FROM pg_prepared_statements")
        assert [runs for text, runs in cursor.fetchall() if '"place" = ' in text and "closes" in text] == [2]
