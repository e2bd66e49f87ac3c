"""Socket Mode, for hosts with no public URL."""

import threading
from collections.abc import Callable
from typing import Any

from slack_sdk.socket_mode import SocketModeClient
from slack_sdk.socket_mode.request import SocketModeRequest

from superagent.channels.slack.api import Api


def listen(api: Api, handle: Callable[[dict[str, Any]], None], stop: threading.Event) -> None:
    """Pass payloads to `handle`, with the app token in `api`. Slack resends a payload unless `handle` returns."""

    class Client(SocketModeClient):
        def issue_new_wss_url(self) -> str:
            return api.call("apps.connections.open")["url"]

    def on_request(_: object, request: SocketModeRequest) -> None:
        handle(request.payload)
        client.send_socket_mode_response({"envelope_id": request.envelope_id})

    # One at a time, so that messages are stored in their order.
    client = Client(app_token="", concurrency=1)
    client.socket_mode_request_listeners.append(on_request)
    try:
        client.connect()
        stop.wait()
    finally:
        client.close()
