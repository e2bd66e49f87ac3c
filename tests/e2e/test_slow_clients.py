import socket
from contextlib import ExitStack


def test_half_sent_requests_hold_no_database_connection_and_block_nobody(stack):
    stack.apply(channels=[{"name": "slow", "kind": "webhook", "secret": "a-secret-0123456789"}])
    with ExitStack() as open_ones:
        for path in ["/hooks/slow/", "/api/v1/events/", "/executors/report/", "/admin/login/"] * 50:
            head = f"POST {path} HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer {stack.token}\r\n"
            for rest in ("", "Content-Type: application/json\r\nContent-Length: 500\r\n\r\n{"):
                client = open_ones.enter_context(socket.create_connection(("127.0.0.1", stack.port)))
                client.sendall((head + rest).encode())
        assert stack.api.get("tasks/", timeout=20).status_code == 200


def test_each_route_refuses_a_body_past_its_own_limit(stack):
    stack.apply(channels=[{"name": "slow", "kind": "webhook", "secret": "a-secret-0123456789"}])
    sent = [("/api/v1/events/", 2), ("/hooks/slow/", 2), ("/hooks/slow/", 27), ("/executors/answers/a/", 27)]
    answers = [stack.api.post(stack.url + path, content=b"x" * megabytes * 10**6) for path, megabytes in sent]
    assert [answer.status_code for answer in answers] == [413, 401, 413, 401]
