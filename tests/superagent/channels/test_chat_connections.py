"""The long connections, each with its service's own SDK at our end."""

import json
import queue
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager

import pytest

from superagent.channels.errors import Rejected
from superagent.channels.feishu import Feishu
from superagent.channels.slack import Slack
from tests.stand_ins.feishu import FeishuStandIn
from tests.stand_ins.slack import SlackStandIn

PATIENCE = 200


@pytest.fixture(autouse=True)
def no_proxy(monkeypatch):
    for name in ("HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY"):
        monkeypatch.delenv(name, raising=False)
        monkeypatch.delenv(name.lower(), raising=False)


@contextmanager
def listening(channel, hear):
    stop = threading.Event()
    assert channel.listens
    with ThreadPoolExecutor() as pool:
        listener = pool.submit(channel.listen, hear, stop)
        try:
            yield
        finally:
            stop.set()
            listener.result()


def test_socket_mode_acknowledges_only_what_is_stored_and_reconnects_when_told_to():
    stored = []

    def hear(event):
        if event.text == "lost":
            raise OSError("The database is down.")
        stored.append(event.text)

    def send(connection, text):
        payload = slack.envelope(slack.message("CSHOP", text))
        connection.send(json.dumps({"type": "events_api", "envelope_id": text, "payload": payload}))

    with closing(SlackStandIn()) as slack:
        settings = Slack.Settings(groups="CSHOP", app_token=slack.app_token, **slack.settings)
        with listening(Slack("slack", settings), hear):
            first = slack.connections.get(timeout=PATIENCE)
            send(first, "lost")
            send(first, "one")
            assert json.loads(first.recv(PATIENCE)) == {"envelope_id": "one"}
            first.send(json.dumps({"type": "disconnect", "reason": "refresh_requested"}))
            second = slack.connections.get(timeout=PATIENCE)
            send(second, "two")
            assert json.loads(second.recv(PATIENCE)) == {"envelope_id": "two"}
    assert stored == ["one", "two"]


@pytest.mark.slow
def test_feishus_long_connection_brings_messages_and_presses_and_outlives_an_odd_payload():
    from lark_oapi.ws.pb.pbbp2_pb2 import Frame

    def exchange(body):
        frame = Frame(SeqID=1, LogID=1, service=1, method=1, payload=json.dumps(body).encode())
        for key, value in {"type": "event", "message_id": "1", "trace_id": "1", "sum": "1", "seq": "0"}.items():
            frame.headers.add(key=key, value=value)
        connection.send(frame.SerializeToString())
        while (answer := Frame.FromString(connection.recv(PATIENCE))).method == 0:
            pass  # A ping.
        return json.loads(answer.payload)["code"]

    events = queue.Queue()
    press = {
        "operator": {"open_id": "ou_Li", "tenant_key": "tenant-acme"},
        "action": {"value": {"command": "approve abcdefgh2345"}},
        "context": {"open_chat_id": "oc_shop", "open_message_id": "om_1"},
    }
    with closing(FeishuStandIn()) as feishu:
        settings = Feishu.Settings(groups="oc_shop", **feishu.settings | {"encrypt_key": ""})
        with listening(Feishu("feishu", settings), events.put):
            connection = feishu.connections.get(timeout=PATIENCE)
            assert exchange(feishu.message("oc_shop", "", content="{")) == 200
            assert exchange(feishu.message("oc_shop", "超时了", mention=True)) == 200
            assert events.get_nowait().text == "@Super Agent 超时了"
            assert exchange(feishu.envelope("card.action.trigger", press)) == 200
            assert events.get_nowait().text == "/approve abcdefgh2345"


def test_without_its_extra_the_long_connection_says_how_to_install_it(monkeypatch):
    monkeypatch.setitem(sys.modules, "lark_oapi", None)
    with closing(FeishuStandIn()) as feishu, pytest.raises(Rejected, match="--extra feishu"):
        Feishu("feishu", Feishu.Settings(**feishu.settings | {"encrypt_key": ""})).listen(print, threading.Event())
