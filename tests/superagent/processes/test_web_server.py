import asyncio
import http.client
import json
import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, suppress

import pytest

from superagent.processes.web_server.clients import Clients
from superagent.processes.web_server.exchange import Site
from superagent.processes.web_server.server import Server
from tests.stack import until

LIMIT = 1_000_000
POST = b"POST /echo HTTP/1.1\r\nHost: here\r\n"


class Served:
    """The server, with one thread for its application."""

    def __init__(self, timeout_seconds, most, most_bytes):
        self.seen, self.closed, self.go_on = [], [], threading.Event()
        self.clients, self.loop = Clients(most, most_bytes), asyncio.new_event_loop()
        threads, listener = ThreadPoolExecutor(1), socket.create_server(("127.0.0.1", 0), backlog=512)
        listener.setblocking(False)
        self.address, self._open = listener.getsockname(), ExitStack()
        self._thread = threading.Thread(target=self.loop.run_forever)
        self._thread.start()

        async def start():
            site = Site(self.application, lambda path: LIMIT, lambda path, size: threads, timeout_seconds)
            self.server = Server(site, self.clients)
            self.server.add_sockets([listener])

        asyncio.run_coroutine_threadsafe(start(), self.loop).result()

    def application(self, environ, start_response):
        self.seen.append(environ)
        path = environ["PATH_INFO"]
        if path == "/broken":
            raise RuntimeError("on purpose")
        start_response("200 OK", [("Set-Cookie", " a=1"), ("Set-Cookie", " b=2")])
        try:
            if path == "/held":
                self.go_on.wait()
            while path == "/endless":
                yield b"x" * 100_000
            if path == "/half":
                yield b"x" * 300_000
                raise RuntimeError("on purpose")
            yield environ["wsgi.input"].read(int(environ["CONTENT_LENGTH"]))
        finally:
            self.closed.append(path)

    def raw(self, sent):
        client = self._open.enter_context(socket.create_connection(self.address, timeout=20))
        client.sendall(sent)
        return client

    def connection(self):
        return self._open.enter_context(closing(http.client.HTTPConnection(*self.address, timeout=20)))

    def ask(self, method="GET", path="/echo", body=None, **headers):
        (connection := self.connection()).request(method, path, body, headers)
        return connection.getresponse()

    def drain(self, seconds):
        return asyncio.run_coroutine_threadsafe(self.server.drain(seconds), self.loop)

    def close(self):
        self._open.close()
        self.drain(0).result()
        self.loop.call_soon_threadsafe(self.loop.stop)
        self._thread.join()
        self.loop.close()


@pytest.fixture
def serve():
    with ExitStack() as started:
        yield lambda timeout_seconds=60, most=500, most_bytes=100 * LIMIT: started.enter_context(
            closing(Served(timeout_seconds, most, most_bytes))
        )


def all_from(client):
    received = b""
    with suppress(ConnectionResetError):
        while more := client.recv(65536):
            received += more
    return received


def test_half_sent_requests_and_slow_readers_hold_no_thread(serve):
    served = serve()
    for start in [POST, POST + b"Content-Length: 500\r\n\r\n{"] * 100:
        served.raw(start)
    for _ in range(3):
        served.raw(b"GET /endless HTTP/1.1\r\nHost: here\r\n\r\n").recv(1)
    assert served.ask("POST", body=b"whole").read() == b"whole"
    assert len(served.seen) == 4


def test_a_client_that_stalls_is_dropped_at_any_stage(serve):
    served = serve(timeout_seconds=0.5)
    silent, headers, body = (served.raw(each) for each in (b"", POST, POST + b"Content-Length: 500\r\n\r\n{"))
    served.raw(b"GET /endless HTTP/1.1\r\nHost: here\r\n\r\n")
    assert (all_from(silent), all_from(headers), all_from(body)[:12]) == (b"", b"", b"HTTP/1.1 408")
    until("the download to be given up", lambda: served.closed == ["/endless"] and not served.clients)


def test_a_body_that_trickles_is_dropped_though_it_never_pauses(serve):
    served = serve(timeout_seconds=0.5)
    client = served.raw(POST + b"Content-Length: 5000\r\n\r\n")

    def is_refused():
        try:
            client.sendall(b"x")
        except OSError:
            return True

    until("the connection to be closed", is_refused, 20)
    assert not served.seen


def test_a_download_ends_as_soon_as_its_client_hangs_up(serve):
    served = serve()
    (client := served.raw(b"GET /endless HTTP/1.1\r\nHost: here\r\n\r\n")).recv(1)
    until("the socket to fill", lambda: any(stream.writing() for stream in list(served.clients._open)))
    client.close()
    assert until("the download to end", lambda: served.closed, 10) == ["/endless"]


def test_at_the_limit_of_connections_the_oldest_that_keeps_us_waiting_goes(serve):
    served = serve(most=5)
    (held := served.connection()).request("GET", "/held")
    until("its view", lambda: served.seen)
    first, *_ = (served.raw(POST) for _ in range(20))
    assert all_from(first) == b""
    served.go_on.set()
    assert (held.getresponse().status, served.ask().status) == (200, 200)


def test_at_the_limit_of_bytes_the_oldest_unfinished_body_goes(serve):
    served = serve(most_bytes=LIMIT)
    first = served.raw(POST + b"Content-Length: 900000\r\n\r\n" + b"x" * 800_000)
    assert len(served.ask("POST", body=b"y" * 700_000).read()) == 700_000
    assert all_from(first) == b""


def test_a_body_past_the_limit_is_refused_before_it_is_sent(serve):
    served = serve()
    for expect in (b"", b"Expect: 100-continue\r\n"):
        assert served.raw(POST + expect + b"Content-Length: 99999999999\r\n\r\n").recv(12) == b"HTTP/1.1 413"
    assert not served.seen


@pytest.mark.parametrize("chunked", [False, True])
def test_a_client_that_sends_all_before_it_reads_hears_the_refusal(serve, chunked):
    body = b"x" * 20 * LIMIT
    answer = serve().ask("POST", body=iter([body]) if chunked else body)
    assert (answer.status, "1,000,000 bytes" in json.load(answer)["detail"]) == (413, True)


def test_one_connection_carries_requests_of_every_shape(serve):
    connection = serve().connection()
    for method, body, expected in (
        ("POST", iter([b"in ", b"chunks"]), b"in chunks"),
        ("HEAD", b"unsaid", b""),
        ("POST", b"x" * LIMIT, b"x" * LIMIT),
        ("GET", None, b""),
    ):
        connection.request(method, "/echo", body)
        answer = connection.getresponse()
        assert (answer.read(), answer.headers.get_all("Set-Cookie")) == (expected, ["a=1", "b=2"])
        assert not answer.will_close


def test_a_proxys_headers_arrive_and_cannot_be_forged_with_underscores(serve):
    served = serve()
    headers = {"X-Forwarded-For": "192.0.2.1", "X_Forwarded_For": "forged", "X-Forwarded-Proto": "https"}
    served.ask(path="/caf%C3%A9?a=%20", **headers).read()
    wanted = {"HTTP_X_FORWARDED_FOR": "192.0.2.1", "wsgi.url_scheme": "https", "QUERY_STRING": "a=%20"}
    assert served.seen[0] | wanted == served.seen[0]
    assert served.seen[0]["PATH_INFO"].encode("latin-1").decode() == "/café"


@pytest.mark.parametrize(
    ("request_", "status"),
    [
        (b"nonsense\r\n\r\n", b"400"),
        (POST + b"Content-Length: many\r\n\r\n", b"400"),
        (POST + b"Content-Length: 3\r\nTransfer-Encoding: chunked\r\n\r\n", b"400"),
        (b"GET http://[ HTTP/1.1\r\nHost: here\r\n\r\n", b"400"),
        (b"GET /" + b"a" * 9000 + b" HTTP/1.1\r\nHost: here\r\n\r\n", b"414"),
        (b"GET /broken HTTP/1.1\r\nHost: here\r\n\r\n", b"500"),
    ],
    ids=range(6),
)
def test_a_request_that_cannot_be_served_is_answered_and_closed(serve, request_, status):
    assert all_from(serve().raw(request_)).split()[1] == status


def test_a_response_that_breaks_off_does_not_look_whole(serve):
    with pytest.raises(http.client.IncompleteRead):
        serve().ask(path="/half").read()


def test_a_stop_waits_for_a_request_under_way_and_not_for_an_idle_client(serve):
    served = serve()
    idle = served.raw(b"")
    (held := served.connection()).request("POST", "/held", b"done")
    until("its view", lambda: served.seen)
    stopping = served.drain(60)
    assert all_from(idle) == b""
    served.go_on.set()
    assert held.getresponse().read() == b"done"
    stopping.result(20)
