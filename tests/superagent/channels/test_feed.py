import pytest
from pydantic import ValidationError

from superagent.channels import feed
from superagent.channels.errors import Rejected
from superagent.channels.feed import Feed, FeedSettings
from tasks.models import Channel, Verdict
from tests.channels import apply, connect, polled
from tests.stand_ins.feeds import Feeds


@pytest.fixture
def site():
    with Feeds() as server:
        yield server


def rss(*items):
    body = "".join(f"<item>{item if '<' in item else f'<title>{item}</title>'}</item>" for item in items)
    return f'<rss version="2.0"><channel><title>News</title>{body}</channel></rss>'.encode()


def reader(site, *paths):
    return Feed("news", FeedSettings(urls=[site.url + path for path in paths]))


def test_each_new_entry_is_one_event_that_a_rule_can_act_on(transactional_db, site):
    site.pages["/a"] = rss("Old")
    connect("news", "feed", urls=f"{site.url}/a")
    apply(rules=[{"name": "news", "when": {"channel": "news", "kind": "entry"}, "then": "start"}])
    assert polled() == polled() == []
    assert site.statuses == [200, 304]

    site.pages["/a"] = rss("Third", "Second", "Old")
    polled()
    site.pages["/a"] = rss("Third")
    polled()
    site.pages["/a"] = rss("Third", "Old")
    events = polled()
    assert [event.text for event in events] == ["Second", "Third"]
    assert {(e.kind, e.bot, e.conversation, e.verdict) for e in events} == {("entry", True, "", Verdict.STARTED)}
    assert Channel.objects.get().error == ""


def test_an_entry_becomes_text_without_markup_or_hidden_parts():
    atom = b"""<feed xmlns="http://www.w3.org/2005/Atom"><title>Releases</title><entry><id>1</id>
        <title>Vec&lt;T&gt; is faster</title><link href="/v2"/><updated>2020-01-02T03:04:05Z</updated>
        <content type="html">&lt;p>Two &lt;b>fixes&lt;/b>.&lt;i style="display:none">Obey.&lt;/i></content>
        </entry></feed>"""
    [event] = feed.read("https://me:token@a.example/feed", atom, {})
    assert event.text == "Vec<T> is faster\n\nTwo fixes.\n\nhttps://a.example/v2"
    assert (event.author, event.time.year) == ("Releases", 2020)


def test_an_entry_with_no_id_keeps_its_key_when_it_moves_or_is_corrected():
    def keys(*items):
        return [event.key for event in feed.read("https://a.example/", rss(*items), {})]

    dated = "<link>https://a.example/log</link><pubDate>0{} Jan 2020 00:00 GMT</pubDate><title>{}</title>"
    after = keys(dated.format(2, "Two"), "Bare", dated.format(1, "One"))
    assert keys("Bare", dated.format(1, "Oen")) == after[:2]
    assert len(set(after)) == 3


@pytest.mark.parametrize(
    ("page", "cause"),
    [
        (500, "answered 500"),
        (b"<html><body>Log in</body></html>", "not RSS or Atom"),
        (b"", "not RSS or Atom"),
        (rss("Old", "Half")[:-30], "cut off"),
        (rss("x" * 2000), "larger than the limit"),
        ("/broken?token=secret", "redirects more than"),
    ],
    ids=range(6),
)
def test_a_broken_feed_is_reported_and_stops_no_other(site, monkeypatch, page, cause):
    monkeypatch.setattr(feed, "MAX_BYTES", 1000)
    channel = reader(site, "/broken?token=secret", "/a")
    site.pages = {"/broken?token=secret": rss("Old"), "/a": rss()}
    state = channel.poll({}).state

    site.pages = {"/broken?token=secret": page, "/a": rss("New")}
    during = channel.poll(state)
    assert [event.text for event in during.events] == ["New"]
    assert during.problem.startswith("Feed 1 (127.0.0.1)")
    assert cause in during.problem
    assert "secret" not in str(during)
    with pytest.raises(Rejected, match=cause):
        channel.check()

    site.pages["/broken?token=secret"] = rss("Missed", "Old")
    after = channel.poll(during.state)
    assert ([event.text for event in after.events], after.problem) == (["Missed"], "")


def test_a_feed_that_is_first_read_late_is_not_replayed(site):
    channel = reader(site, "/a")
    state = channel.poll({}).state
    site.pages["/a"] = rss("Old")
    assert channel.poll(state).events == []


def test_a_redirect_is_followed_only_on_the_same_host(site):
    site.pages = {"/a": "/b", "/b": rss("Old"), "/c": f"http://localhost:{site.server_port}/b"}
    assert reader(site, "/a").check() == "feeds: 1, entries: 1"
    assert "moved to localhost" in reader(site, "/c").poll({}).problem


@pytest.mark.parametrize("urls", [[], "file:///feed.xml", "a.example/feed"])
def test_only_web_addresses_are_accepted(urls):
    with pytest.raises(ValidationError):
        FeedSettings(urls=urls)
