import pytest
from pydantic import ValidationError

from superagent.channels.email.events import from_mail
from superagent.channels.email.imap import Fetched
from superagent.channels.email.settings import EmailSettings, Server
from superagent.channels.html_text import text_of
from tasks.access import Level
from tests.stand_ins.letters import letter
from tests.stand_ins.mail import AGENT
from tests.stand_ins.mail import RECEIVING_SERVER as MX

USUAL = {"address": AGENT, "smtp_url": "smtp://mail.example.org", "receiving_server": MX}
SETTINGS = EmailSettings(**USUAL, allow=["@acme.example", "Bo@Other.example"])
PASS = f"{MX}; dmarc=pass header.from=acme.example"


def read(raw):
    return from_mail("email", SETTINGS, Fetched(1, len(raw), raw))


@pytest.mark.parametrize(
    "results",
    [
        f"{MX} 1; dmarc=pass (p=REJECT; (nested)) header.from=ACME.example",
        f"{MX};\r\n dkim=fail header.d=x.example;\r\n dkim=pass header.i=@acme.example header.s=a",
        f'{MX}; spf=pass smtp.mailfrom="bounce@acme.example"; dmarc=none',
    ],
)
def test_a_sender_is_proved_by_dmarc_or_by_aligned_dkim_or_spf(results):
    event = read(letter(results=[results]))
    assert (event.account, event.granted, event.addressed) == ("ana@acme.example", Level.OPERATOR, True)


@pytest.mark.parametrize(
    "mail",
    [
        {"results": []},
        {"results": [f"{MX}; dmarc=fail header.from=acme.example", PASS]},
        {"results": ["mx.other.example; dmarc=pass header.from=acme.example", PASS]},
        {"results": [f"{MX}; dkim=pass header.d=other.example; spf=pass smtp.mailfrom=x@notacme.example"]},
        {"results": [f"{MX}; spf=pass smtp.helo=acme.example"]},
        {"results": [f"{MX}; spf=fail (; dmarc=pass header.from=acme.example )"]},
        {"results": [f'{MX}; spf=fail smtp.mailfrom="; dmarc=pass header.from=acme.example "@other.example']},
        {"results": [PASS], "From": "ana@acme.example, bo@other.example"},
        {"results": [PASS], "FROM": "bo@acme.example"},
    ],
)
def test_a_from_line_alone_authorises_nothing_and_gives_nowhere_to_answer(mail):
    event = read(letter(files=[("a.bin", b"1")], **mail))
    assert (event.account, event.granted, event.addressed, event.conversation) == ("", Level.NONE, False, "")
    assert "not authenticated" in event.payload["ignore"]
    assert not event.files


def test_allow_names_whole_addresses_and_whole_domains():
    senders = ["bo@other.example", "cy@other.example", "a@sub.acme.example", "a@notacme.example"]
    assert [bool(read(letter(sender=sender)).granted) for sender in senders] == [True, False, False, False]
    assert not read(letter(sender="cy@other.example", From='"ana@acme.example" <cy@other.example>')).granted


def test_an_unproved_mail_cannot_take_the_key_of_a_proved_one():
    assert read(letter(Message_ID="<1@a>")).key == "<1@a>" != read(letter(Message_ID="<1@a>", results=[])).key


@pytest.mark.parametrize(
    ("mail", "kind"),
    [
        ({"Auto_Submitted": "auto-replied"}, "auto_reply"),
        ({"Subject": "Out of Office: Slow report"}, "auto_reply"),
        ({"Subject": "自动回复：报表很慢"}, "auto_reply"),
        ({"Subject": "Re: Slow report", "text": "Thanks. I am out of the office until May."}, "auto_reply"),
        ({"sender": "MAILER-DAEMON@acme.example"}, "bounce"),
        ({"Return_Path": "<>"}, "bounce"),
        ({"List_Id": "<dev.acme.example>"}, "list"),
        ({"Auto_Submitted": "auto-generated"}, "automatic"),
        ({"sender": "no-reply@acme.example"}, "automatic"),
    ],
)
def test_mail_from_a_program_gives_nowhere_to_answer(mail, kind):
    event = read(letter(**mail))
    assert (event.kind, event.bot, event.addressed, event.conversation) == (kind, True, False, "")


@pytest.mark.parametrize("title", ["Out of office page is broken", "Auto-reply setting is lost", "自动回复功能坏了"])
def test_a_person_may_write_about_automatic_replies(title):
    assert read(letter(Subject=title, Auto_Submitted="no")).addressed


def test_a_mail_that_only_copies_the_agent_is_not_said_to_it():
    event = read(letter(To="bo@acme.example", Cc=AGENT))
    assert (event.addressed, event.granted) == (False, Level.OPERATOR)


@pytest.mark.parametrize(
    "rest",
    [
        "On Mon, 2 Mar 2026 at 09:00, Agent <\nagent@example.org> wrote:\n\n> Shall I?\n>\n> Or not?",
        "Am 02.03.2026 um 09:00 schrieb Agent:\n> Soll ich?",
        "Le 2 mars 2026 à 09:00, Agent a écrit :\n> Oui ?",
        "在 2026年3月2日 09:00，Agent 写道：\n> 可以吗？",
        "Agent <agent@example.org> 于2026年3月2日周一 09:00写道：\n\n> 可以吗？",
        "发自我的iPhone\n\n------------------ 原始邮件 ------------------\n可以吗？",
        "________________\n发件人：Agent\n发送时间：2026年3月2日\n收件人：Ana\n\n可以吗？",
        "From: Agent\nSent: Monday\nTo: Ana\n\nShall I?",
        "-- \nAna, Acme\n\n> Shall I?",
    ],
)
def test_a_reply_loses_its_quotation_and_its_signature(rest):
    assert read(letter(f"Yes:\n- one\n    two\n\n{rest}", In_Reply_To="<1@a>")).text == "Yes:\n- one\n    two"


@pytest.mark.parametrize(
    "text",
    [
        "> Which one?\nThe first.\n> When?\nToday.",
        "It fails:\n>>> report()",
        "See this.\n\n---------- Forwarded message ---------\nFrom: Bo\nDate: Monday\nTo: Ana\n\nIt is slow.",
    ],
)
def test_inline_answers_code_and_forwarded_mail_are_kept(text):
    assert read(letter(text, In_Reply_To="<1@a>")).text == text


def test_html_mail_becomes_text_without_its_quotation():
    html = '<p>See <a href="https://a.example/1">this</a> &amp; that.</p>On 2 May 2026, Bo wrote:<blockquote>Old'
    assert read(letter(html, subtype="html", In_Reply_To="<1@a>")).text == "See this (https://a.example/1) & that."


@pytest.mark.parametrize(
    "hidden",
    [
        "<!-- secret -->",
        "<script>secret</script>",
        "<span hidden><b>secret</b></span>",
        '<div style="DISPLAY : none !important"><div>secret</div>secret</div>',
        '<span style="font-size:0px">secret</span>',
        '<span style="opacity:0">secret</span>',
        '<span style="color:#FFF">secret</span>',
        '<div style="max-height:0;overflow:hidden">secret</div>',
        '<style>.a, .b {display:none}</style><span class="b">secret</span>',
        "\U000e0073\u200b<![odd]>",
    ],
)
def test_what_html_hides_is_left_out(hidden):
    assert text_of(f"Seen {hidden}too") == "Seen too"


def test_what_a_child_makes_visible_again_is_kept():
    assert text_of('<td style="font-size:0" bgcolor="navy"><p style="font-size:14px;color:white">Seen') == "Seen"


@pytest.mark.parametrize(("label", "real"), [("gb2312", "gbk"), ("x-unknown", "utf-8"), ("us-ascii", "utf-8")])
def test_a_wrong_character_set_is_read_past(label, real):
    assert read(f"Content-Type: text/plain; charset={label}\n\n".encode() + "镕报表".encode(real)).text == "镕报表"


def test_a_mail_that_breaks_the_parser_is_ignored_with_its_cause():
    event = read(b"Content-Type: message/rfc822\n\n" * 2000)
    assert (event.kind, event.granted) == ("unreadable", Level.NONE)
    assert "cannot be read" in event.payload["ignore"]


def test_only_loopback_or_a_setting_turns_encryption_off():
    def server(**settings):
        return EmailSettings(**USUAL | settings).server("smtp")

    assert server() == Server("mail.example.org", 587, "starttls")
    assert server(smtp_url="smtps://mail.example.org") == Server("mail.example.org", 465, "tls")
    assert server(smtp_url="smtp://localhost:25").security == server(starttls=False).security == "none"


@pytest.mark.parametrize(
    "wrong",
    [{"allow": "acme.example"}, {"smtp_url": "mail.example.org"}, {"imap_url": "imaps://h", "receiving_server": ""}],
)
def test_settings_that_cannot_work_are_refused(wrong):
    with pytest.raises(ValidationError):
        EmailSettings(**USUAL | wrong)
