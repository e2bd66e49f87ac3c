import pytest

from tasks import limits
from tasks.actions.tasks import cancel_retry
from tasks.actors import ROUTER
from tasks.models import Event, Rule
from tests.statements import statements


def test_an_event_is_stored_in_the_callers_name_and_has_no_verdict_yet(anas_api):
    event = anas_api.tell(" Lunch?\n", conversation="lounge", payload={"floor": 2}, time="2026-01-02T03:04:05Z")
    assert (event["text"], event["author"], event["project"]) == (" Lunch?\n", "ana", "default")
    assert (event["verdict"], event["thread"], event["task"], event["rule"]) == (None, None, None, None)
    assert anas_api.read(f"events/{event['id']}/").json() == event | {"payload": {"floor": 2}}
    assert anas_api.rows("events/?verdict=undecided") == [event]


def test_a_key_that_was_seen_gives_the_same_event_but_only_to_the_same_caller(api, anas_api):
    first, again, anas = api.tell("One.", key="k"), api.tell("Two.", key="k"), anas_api.tell(key="k")
    assert first == again
    assert anas["id"] != first["id"]


def test_an_event_says_what_it_led_to_and_why(api, starting):
    api.tell()
    event = api.tell("Rotate the logs.", kind="job", conversation="ops", subject="host:1")
    assert (event["verdict"], event["rule"], event["reason"]) == ("started", "jobs", "The Rule jobs started it.")
    for query in ("verdict=started", f"task={event['task']}", f"thread={event['thread']}", "conversation=ops"):
        assert api.rows(f"events/?{query}") == [event]
    assert api.read(f"tasks/{event['task']}/").json()["origin"] == event["id"]
    assert [row["task"] for row in api.rows("subscriptions/?subject=host:1")] == [event["task"]]


def test_the_author_field_lends_no_rights(api_of, starting):
    assert api_of("stranger").tell(kind="job", author="root")["verdict"] == "not_allowed"


def test_a_caller_who_is_in_no_project_is_told_to_ask_for_access(api_of):
    stranger = api_of("stranger")
    for route, body in (("events/", {"key": "k", "text": "Hi.", "project": "default"}), ("tasks/", {"goal": "Go."})):
        refusal = stranger.send(route, body)
        assert (refusal.status_code, "ask an admin for access" in refusal.json()["detail"]) == (400, True)


def test_a_project_must_be_one_that_the_caller_sees(api, anas_api, shop):
    assert api.tell(project="SHOP")["project"] == "shop"
    refusal = anas_api.send("events/", {"key": "k", "text": "Hi.", "project": "shop"})
    assert (refusal.status_code, refusal.json()["detail"][:32]) == (400, "There is no Project named 'shop'")


@pytest.mark.parametrize(
    ("body", "status", "sentence"),
    [
        ({"text": "Hi."}, 400, "key: This field is required."),
        ({"key": " ", "text": "Hi."}, 400, "key: This field may not be blank."),
        ({"key": "k", "text": "Hi.", "granted": 4}, 400, "granted: There is no such field"),
        ({"key": "k", "text": "Hi.", "payload": [1]}, 400, "payload: A JSON object is expected."),
        ('{"key": "k", "text": "Hi.", "payload": {"n": 1e999}}', 400, "payload: Value must be valid JSON."),
        ({"key": "k", "text": "Hi.", "priority": 10**6}, 400, "priority: Ensure this value is less"),
        ({"key": "k", "text": "Hi.", "time": "0001-01-01T00:00+10:00"}, 400, "time: "),
        ({"key": "k", "text": "x" * (limits.MESSAGE_CHARACTERS + 1)}, 413, "The text has 50,001 characters"),
        ({"key": "k", "text": "Hi.", "subject": "x" * 501}, 413, "The subject has 501 characters"),
    ],
)
def test_a_wrong_event_is_refused_in_a_sentence(api, body, status, sentence):
    response = api.send("events/", body)
    assert (response.status_code, response.json()["detail"][: len(sentence)]) == (status, sentence)
    assert not Event.objects.exists()


def test_a_sender_past_the_rate_is_told_when_to_try_again(api, monkeypatch):
    monkeypatch.setattr(limits, "EVENTS_A_MINUTE", 1)
    api.tell(key="first")
    response = api.send("events/", {"key": "second", "text": "Hi."})
    assert (response.status_code, response["Retry-After"]) == (429, "60")
    assert api.tell(key="first")["key"] == "first"


def test_an_ignored_event_is_run_again_under_the_present_rules(api, api_of):
    Rule.objects.create(name="all", then="ignore")
    route = f"events/{api.tell()['id']}/rerun/"
    Rule.objects.update(then="start")
    assert [api_of(*who).send(route).status_code for who in (["stranger"], ["vic", "default:viewer"])] == [404, 403]
    assert api.send(route).json()["verdict"] == "started"
    assert api.send(route).status_code == 409


def test_a_client_follows_the_replies_of_a_conversation(api, starting, deliver):
    tasks = []
    for conversation in ("ops", "elsewhere", "ops"):
        tasks.append(api.tell(kind="job", conversation=conversation, addressed=True)["task"])
        deliver()
    first, second = api.rows("replies/?conversation=ops")
    assert (first["task"], second["task"], first["conversation"]) == (tasks[0], tasks[2], "ops")
    assert api.rows(f"replies/?conversation=ops&after={first['id']}") == [second]
    assert api.rows("replies/?conversation=ops&newest=true") == [second, first]
    assert api.read(f"tasks/{tasks[0]}/").json()["interruptions"] == 1
    answer = api.tell("Be careful.", conversation="ops", reply_to=first["id"])
    assert (answer["verdict"], answer["task"]) == ("delivered", tasks[0])


def test_activity_shows_what_is_still_owed_in_a_conversation(api, starting, deliver):
    def activity(since=0):
        owed = api.read(f"activity/?conversation=ops&since={since}").json()
        return owed["undecided"], [task["id"] for task in owed["tasks"]], owed["replies_due"]

    api.tell(conversation="ops")
    event = api.tell(kind="job", conversation="ops", addressed=True)
    assert activity() == (1, [event["task"]], 1)
    deliver()
    cancel_retry.cancel(event["task"], actor=ROUTER)
    assert activity(since=event["id"]) == (0, [], 0)


def test_taking_in_a_line_of_talk_is_a_few_statements(api):
    api.tell("The first fills the caches.", conversation="lounge")
    with statements() as queries:
        api.tell("Lunch?", conversation="lounge")
    assert len(queries) <= 13
