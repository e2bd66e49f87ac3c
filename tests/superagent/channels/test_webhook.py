import json
import time

import pytest

from tasks.errors import Invalid
from tasks.models import Effect, Event, Verdict
from tests.channels import apply, connect, delivered, effect, heard, signature
from tests.stand_ins.receiver import receiving

SECRET = "whsec_c2VjcmV0LW9mLXRoZS10ZXN0cw=="


@pytest.fixture
def receiver(db):
    with receiving() as server:
        connect("tools", "webhook", secret=SECRET, url=server.url)
        yield server


@pytest.fixture
def post(receiver, client):
    def send(message, id="m1", age=0, secret=SECRET, also="", **replaced):
        body, timestamp = json.dumps(message).encode(), str(int(time.time()) - age)
        headers = {"id": id, "timestamp": timestamp, "signature": also + signature(secret, id, timestamp, body)}
        headers = {f"webhook-{name}": value for name, value in (headers | replaced).items()}
        return client.post("/hooks/tools/", body, "application/json", headers=headers)

    return send


def test_the_signature_is_the_one_that_the_standards_own_library_makes():
    secret, id = "whsec_MfKQ9r8GKYqrTwjUPD8ILPZIo2LaLaSw", "msg_p5jXN8AQM9LWM0D4loKWxJek"
    signed = signature(secret, id, "1614265330", b'{"test": 2432232314}')
    assert signed == "v1,g0hM9SsE+OTPJTGt/tmIKtSyZlE3uFJELVlNIOLJ1OE="


def test_a_signed_message_may_start_work_and_counts_once(transactional_db, post):
    apply(rules=[{"name": "deploys", "when": {"payload": {"stage": "live"}}, "then": "start"}])
    message = {"text": "It failed.", "conversation": "ops", "subject": "deploy:9", "payload": {"stage": "live"}}
    assert [post(message).status_code, post(message, age=60).status_code] == [200, 200]
    [event] = heard()
    assert (event.key, event.author, event.conversation, event.verdict) == ("m1", "tools", "tools:ops", Verdict.STARTED)


def test_one_good_signature_among_several_is_enough(post):
    assert post({"text": "Hi."}, also="v1,b2xk v2,é ").status_code == 200


@pytest.mark.parametrize(
    "flaw",
    [{"secret": "wrong"}, {"age": 400}, {"age": -400}, {"signature": ""}, {"timestamp": "soon"}, {"id": ""}],
    ids=str,
)
def test_a_wrong_or_stale_signature_stores_nothing(post, flaw):
    assert (post({"text": "Hi."}, **flaw).status_code, Event.objects.count()) == (401, 0)


@pytest.mark.parametrize("secret", ["", "whsec_"])
def test_an_empty_secret_verifies_nothing(post, secret):
    connect("tools", "webhook", secret=secret)
    assert post({"text": "Hi."}, secret=secret).status_code == 401


@pytest.mark.parametrize(("field", "value"), [("text", " "), ("priority", 500), ("granted", 4), ("account", "ana")])
def test_a_wrong_field_is_named(post, field, value):
    response = post({"text": "Hi.", field: value})
    assert (response.status_code, f"`{field}`" in response.json()["detail"]) == (400, True)


@pytest.mark.parametrize("settings", [{"url": "ftp://example.com"}, {"url": "ops"}, {"secret": "whsec_n%t"}], ids=str)
def test_a_wrong_setting_is_refused_without_showing_the_secret(db, settings):
    with pytest.raises(Invalid, match=f"tools > {min(settings)}") as refusal:
        connect("tools", "webhook", **settings)
    assert "n%t" not in str(refusal.value)


def test_an_answer_is_signed_and_its_echo_is_known(transactional_db, receiver, post):
    post({"text": "Is it up?", "conversation": "ops"})
    [sent] = delivered(effect("tools", "tools:ops", place="7", text="是的。", answers=Event.objects.get().id))
    [(headers, body)] = receiver.requests
    assert headers["webhook-signature"] == signature(SECRET, sent.marker, headers["webhook-timestamp"], body)
    message = json.loads(body)
    assert [message[name] for name in ("text", "conversation", "place", "reply_to")] == ["是的。", "ops", "7", "m1"]
    post({"text": message["text"], "key": message["key"]}, id="m2")
    assert heard()[-1].verdict == Verdict.ECHO


@pytest.mark.parametrize(
    ("status", "deduplicates", "state", "posts"),
    [
        (502, False, Effect.State.UNKNOWN, 1),
        (502, True, Effect.State.DONE, 2),
        (429, False, Effect.State.DONE, 2),
        (403, True, Effect.State.FAILED, 1),
    ],
)
def test_a_message_is_sent_again_only_when_safe(transactional_db, receiver, status, deduplicates, state, posts):
    connect("tools", "webhook", deduplicates=deduplicates)
    receiver.statuses.append(status)
    [sent] = delivered(*delivered(effect("tools", "tools:ops", text="Done.")))
    assert (sent.state, [headers["webhook-id"] for headers, _ in receiver.requests]) == (state, [sent.marker] * posts)


def test_with_no_url_it_only_listens(transactional_db, post):
    connect("tools", "webhook", url="")
    post({"text": "Hi.", "conversation": "ops"})
    [sent] = delivered(effect("tools", "tools:ops", text="Done."))
    assert (Event.objects.get().conversation, sent.state, "`url`" in sent.error) == ("", Effect.State.FAILED, True)


def test_a_time_that_cannot_be_read_back_does_not_stop_the_events_behind_it(transactional_db, post):
    post({"text": "First.", "time": "0001-01-01T00:00:00+08:00"})
    post({"text": "Second."}, id="m2")
    assert [event.raw for event in heard()] == [False, False]


@pytest.mark.parametrize("value", [float("nan"), float("inf"), json.loads("[" * 600 + "]" * 600)])
def test_json_that_cannot_be_stored_gets_400(post, value):
    assert post({"text": "Hi.", "payload": {"value": value}}).status_code == 400
    assert not Event.objects.exists()
