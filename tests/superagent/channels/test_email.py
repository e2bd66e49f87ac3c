import pytest
from django.core.files.base import ContentFile
from django.core.files.storage import default_storage

from superagent.channels import registry
from superagent.channels.email.events import from_mail
from superagent.channels.email.imap import Fetched
from superagent.channels.errors import Rejected
from superagent.ingest import channel_events
from tasks.models import Effect, Notice, Verdict
from tests.channels import apply, delivered, effect, heard
from tests.stand_ins.letters import letter, mailbox_channel
from tests.stand_ins.mail import AGENT, Smtp, certificate

pytestmark = pytest.mark.django_db(transaction=True)


@pytest.fixture
def smtp():
    with Smtp() as server:
        mailbox_channel(server.url)
        yield server


def arrive(*mails):
    for raw in mails:
        event = from_mail("email", registry.named("email").settings, Fetched(1, len(raw), raw))
        channel_events.store(registry.row_of("email"), event)
    return heard()


def answer(event, text="Done.", **payload):
    return delivered(effect("email", event.conversation, place=event.place, text=text, answers=event.id, **payload))[0]


def news(text="The build is red.", to="ops@example.org"):
    return delivered(effect("email", f"email:{to}", text=text))[0]


def test_an_answer_goes_to_the_sender_alone_in_their_thread_with_its_files(smtp):
    long_id = f"<{'a' * 120}@acme.example>"
    headers = {"Message_ID": long_id, "References": "<0@a>", "Reply_To": "x@other.example", "Cc": "y@other.example"}
    [event] = arrive(letter(files=[("../日志.txt", b"log")], **headers))
    assert (event.text, event.private, event.verdict) == ("Slow report\n\nPlease look.", True, None)
    assert event.attachments.get().file.read() == b"log"

    stored = default_storage.save("report", ContentFile(b"\x00\xff"))
    sent = answer(event, "好了\n.\n.done", files=[{"name": "out/报告.pdf", "stored": stored}])

    [mail] = smtp.taken
    assert smtp.recipients == [["ana@acme.example"]]
    assert (mail["Subject"], mail["Auto-Submitted"]) == ("Re: Slow report", "auto-replied")
    assert (mail["In-Reply-To"], mail["References"]) == (long_id, f"<0@a> {long_id}")
    assert mail["Message-ID"] == sent.external_id
    assert mail.get_body().get_content().splitlines() == ["好了", ".", ".done"]
    assert [(f.get_filename(), f.get_content()) for f in mail.iter_attachments()] == [("报告.pdf", b"\x00\xff")]


def test_a_thread_is_one_conversation_even_if_each_mail_names_only_its_parent(smtp):
    [first] = arrive(letter())
    ours = answer(first).external_id
    _, second, third, other = arrive(
        letter("More.\n\n> Done.", Message_ID="<2@a>", In_Reply_To=ours),
        letter("Also.", sender="bo@acme.example", In_Reply_To="<2@a>"),
        letter(),
    )
    assert len({(each.conversation, each.subject, each.thread_id) for each in (first, second, third)}) == 1
    assert other.conversation != first.conversation
    assert (second.text, second.reply_to, second.attachments.count()) == ("More.", ours, 0)
    answer(third)
    assert smtp.recipients[-1] == ["bo@acme.example"]


def test_what_is_quoted_from_a_thread_that_we_never_saw_comes_as_a_file():
    mailbox_channel()
    [event] = arrive(letter("Can you fix this?\n\n> It takes a minute.", In_Reply_To="<unseen@a>"))
    assert event.text == "Slow report\n\nCan you fix this?"
    assert b"It takes a minute." in event.attachments.get().file.read()


def test_a_proved_stranger_is_told_once_whom_to_ask():
    mailbox_channel(contact="Ana")
    events = arrive(letter(sender="cy@other.example"), letter(sender="cy@other.example"))
    assert [each.verdict for each in events] == [Verdict.NOT_ALLOWED] * 2
    assert "Ana" in Notice.objects.get().text


def test_a_project_can_notify_an_address_and_hear_the_reply(smtp):
    apply(projects=[{"name": "shop", "notify": "email:ops@example.org"}])
    sent = news("# The build is red\nSince noon.")
    assert smtp.recipients == [["ops@example.org"]]
    assert (smtp.taken[0]["Subject"], smtp.taken[0]["Auto-Submitted"]) == ("The build is red", "auto-generated")
    [reply] = arrive(letter("Why?", In_Reply_To=sent.external_id))
    assert (reply.conversation, reply.reply_to) == (sent.conversation, sent.external_id)
    answer(reply)
    assert smtp.recipients[-1] == ["ana@acme.example"]


def test_our_own_mail_a_bounce_an_absence_notice_and_an_unproved_sender_get_no_reply(smtp):
    ours = news().external_id
    echo, *others = arrive(
        bytes(smtp.taken[0]),
        letter(sender="mailer-daemon@acme.example", In_Reply_To=ours),
        letter("I'm on holiday until June.", In_Reply_To=ours),
        letter("/link 123456", results=[]),
    )
    assert (echo.key, echo.own, echo.author) == (ours, True, AGENT)
    assert [each.verdict for each in others] == [Verdict.IGNORED] * 3
    assert not Notice.objects.exists()
    assert answer(others[-1]).state == Effect.State.FAILED
    assert len(smtp.taken) == 1


def test_a_rate_cap_stops_one_correspondent_and_not_the_others():
    mailbox_channel(mails_an_hour=2)
    events = arrive(letter(results=[]), letter(), letter(), letter(), letter(sender="bo@acme.example"))
    assert [each.verdict for each in events[1:]] == [None, None, Verdict.IGNORED, None]
    assert "2 mails within an hour" in events[3].reason


def test_no_text_can_forge_a_header(smtp):
    [event] = arrive(letter(Subject="=?utf-8?q?Hi=0D=0ABcc:_x@other.example?="))
    answer(event, "Bcc: x@other.example\r\n.\r\nRCPT TO:<x@other.example>")
    news("=?utf-8?q?Hi=0D=0ABcc:_x@other.example?=\rBcc: x@other.example")
    assert news(to="ops@example.org\r\nBcc: x@other.example").state == Effect.State.FAILED
    assert smtp.recipients == [["ana@acme.example"], ["ops@example.org"]]
    assert [mail["Bcc"] for mail in smtp.taken] == [None, None]


@pytest.mark.parametrize(
    ("step", "fault", "state", "mails"),
    [
        ("RCPT", "hang up", "done", 1),
        ("RCPT", "450 Greylisted", "done", 1),
        ("DATA", "451 Try later", "done", 1),
        ("RCPT", "550 No such user", "failed", 0),
        ("DATA", "hang up", "unknown", 1),
    ],
)
def test_a_mail_is_sent_again_only_if_the_server_certainly_did_not_take_it(smtp, step, fault, state, mails):
    smtp.faults[step] = fault
    [sent] = delivered(news())
    assert (sent.state, len(smtp.taken)) == (state, mails)


@pytest.mark.parametrize("implicit", [True, False])
def test_tls_needs_a_trusted_certificate(tmp_path, monkeypatch, implicit):
    tls = certificate(tmp_path)
    with Smtp(tls=tls, implicit=implicit) as server:
        channel = mailbox_channel(server.url, starttls=True)
        with pytest.raises(Rejected, match="not trusted"):
            channel.check()
        monkeypatch.setenv("SSL_CERT_FILE", str(tls[0]))
        assert news().state == Effect.State.DONE


def test_the_check_names_a_wrong_password_and_a_server_with_no_starttls(smtp):
    with pytest.raises(Rejected, match="refused the login"):
        mailbox_channel(smtp.url, password="wrong").check()
    with pytest.raises(Rejected, match="no STARTTLS"):
        mailbox_channel(smtp.url, starttls=True).check()
