"""No test here connects to anything but its own site: names are resolved by a table."""

import gzip
import json
from types import SimpleNamespace

import pytest

from tasks.models import Role
from tests.channels import apply
from tests.scripted_model import call
from workers.tools import ToolError
from workers.tools.web import addresses, pages, tools

PROSE = "Tides follow the moon, and the harbour empties twice a day. " * 8
ARTICLE = f"<html><title>Tides</title><body><nav><a href='/'>Cookie shop</a></nav><article><p>{PROSE}</p></article>"
KEY = "a-key-for-the-search"


@pytest.fixture(autouse=True)
def names(monkeypatch):
    table = {"127.0.0.1": ["127.0.0.1"], "news.test": ["127.0.0.1"], "other.test": ["127.0.0.1"]}
    monkeypatch.setattr(addresses, "resolve", table.__getitem__)
    monkeypatch.setattr("workers.tools.web.download.PAUSE_SECONDS", 0)
    pages._cache.clear()
    return table


@pytest.fixture
def browse(results):
    apply(projects=[{"name": "default", "private_networks": "127.0.0.1"}], roles=[{"name": "coder", "network": True}])
    return lambda *urls: results(*(call("fetch", url=url) for url in urls))


def test_a_page_is_read_once_from_the_address_that_was_checked(browse, site):
    site.page("/a", status=503), site.page("/a", ARTICLE)
    url = f"http://news.test:{site.server_port}/a"
    first, again = browse(url, f"{url}#part")
    assert "harbour empties" in first["text"] and "Cookie shop" not in first["text"] and again["text"] == first["text"]
    assert (first["data"]["untrusted"], first["data"]["url"]) == (True, url)
    assert [headers["Host"] for _, headers in site.requests] == [f"news.test:{site.server_port}"] * 2


def test_loopback_is_refused_unless_the_project_allows_it(browse, site):
    apply(projects=[{"name": "default", "private_networks": []}])
    refused = browse(site.page("/a", ARTICLE), f"http://news.test:{site.server_port}/a")
    assert [each["error"] for each in refused] == ["permission"] * 2 and not site.requests


@pytest.mark.parametrize(
    "address",
    ["10.0.0.1", "169.254.0.1", "100.64.0.1", "0.0.0.0", "::1", "::ffff:10.0.0.1", "64:ff9b::a00:1", "fd00::1"],
)
def test_a_name_with_one_private_address_is_refused(names, address):
    names["mixed.test"], names["public.test"] = ["11.0.0.1", address], ["11.0.0.1"]
    assert addresses.checked(addresses.parse("http://public.test"), []) == ["11.0.0.1"]
    with pytest.raises(ToolError, match="private"):
        addresses.checked(addresses.parse("http://mixed.test"), [])


def test_a_redirect_meets_every_check_again(browse, site, names):
    names["inner.news.test"], port = ["127.0.0.2"], site.server_port
    rule = {"deny": {"url": "*/secret"}, "otherwise": "allow"}
    apply(
        projects=[{"name": "default", "sources": "https://News.test/"}],
        roles=[{"name": "coder", "tools": {"fetch": rule, "finish": "allow"}}],
    )
    site.page("/a", ARTICLE)
    targets = ["/a", f"http://inner.news.test:{port}/a", f"http://other.test:{port}/a", "/secret", "file:///a", "/5"]
    for number, target in enumerate(targets):
        site.page(f"/{number}", status=302, location=target)
    got = browse(*(f"http://news.test:{port}/{number}" for number in range(len(targets))))
    expected = ["harbour", "private address", "approved sources", "your Role", "http or https", "redirects more"]
    assert [each["text"] for each, words in zip(got, expected, strict=True) if words not in each["text"]] == []
    assert [path for path, _ in site.requests] == ["/0", "/a", "/1", "/2", "/3", "/4", "/5"]


def test_a_source_covers_its_subdomains_and_what_is_under_its_path():
    inside = ["a.test/docs", "www.a.test./docs/x"]
    outside = ["aa.test/docs", "a.test.b.test/docs", "a.test/docs2", "a.test/docs/../x", "a.test/docs/%2e%2e/x"]
    approved = [u for u in inside + outside if addresses.is_approved(addresses.parse(f"http://{u}"), ["a.test/docs"])]
    assert approved == inside


def test_a_body_is_decoded_and_bounded(site):
    def read(*page, **headers):
        url = addresses.parse(site.page(*page, **headers))
        return pages.read(url, SimpleNamespace(id=1, private_networks=["127.0.0.1/32"])).text

    assert read("/gbk", "潮汐".encode("gbk"), content_type="text/plain; charset=gbk") == "潮汐"
    huge = read("/huge", gzip.compress(b"x" * 20_000_000), content_type="text/plain", content_encoding="gzip")
    assert huge.count("x") == 5 * 2**20 and "not downloaded" in huge
    with pytest.raises(ToolError, match="application/pdf"):
        read("/pdf", b"%PDF", content_type="application/pdf")


@pytest.mark.parametrize(
    ("role", "speculative", "offered"),
    [
        ({}, False, False),
        ({"tools": {"read": "allow"}}, False, False),
        ({"tools": {"fetch": "allow"}}, False, True),
        ({"network": True}, False, True),
        ({"network": True, "tools": {"fetch": "allow"}}, True, False),
    ],
)
def test_who_is_offered_the_web(role, speculative, offered):
    worker = SimpleNamespace(task=SimpleNamespace(roles=[Role(**role)], speculative=speculative))
    assert tools.fetch.needs(worker) == offered


@pytest.mark.parametrize(
    ("kind", "path", "header"),
    [("searxng", "/search", "Authorization"), ("brave", "/res/v1/web/search", "X-Subscription-Token")],
)
def test_a_search_goes_to_the_provider_and_keeps_to_the_sources(results, site, kind, path, header):
    apply(projects=[{"name": "default", "sources": "news.test"}], roles=[{"name": "coder", "network": True}])
    assert results() == [] and "web_search" not in results.offered
    apply(tool_servers=[{"name": "search", "kind": kind, "url": site.url, "key": KEY}])
    snippet = {"description" if kind == "brave" else "content": "Twice <strong>a day</strong>"}
    hits = {"results": [{"title": "Tides", "url": f"http://{host}.test/", **snippet} for host in ("other", "news")]}
    site.page(path, json.dumps({"web": hits} if kind == "brave" else hits)), site.page(path, "<html>")
    found, broken = results(call("web_search", query="tides & moon"), call("web_search", query="again"))
    assert "1. Tides\nhttp://news.test/\nTwice a day" in found["text"] and "other.test" not in found["text"]
    assert found["data"]["untrusted"] and broken["error"] == "environment"
    assert "q=tides+%26+moon" in site.requests[0][0] and KEY in site.requests[0][1][header]
