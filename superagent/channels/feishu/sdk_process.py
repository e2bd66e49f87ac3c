"""A script that holds the long connection with Feishu's SDK. It imports nothing from superagent.

It reads its credentials as a line. It writes each event as a line, and acknowledges it once it reads a line back.
"""

import json
import os
import queue
import sys
import threading


def main() -> None:
    # The SDK logs to the standard output.
    events, sys.stdout = sys.stdout, sys.stderr
    import lark_oapi as lark

    credentials = json.loads(sys.stdin.readline())
    stored: queue.Queue[str] = queue.Queue()

    def follow_parent() -> None:
        for line in sys.stdin:
            stored.put(line)
        os._exit(0)

    def pass_on(event: object) -> None:
        print(json.dumps(json.loads(lark.JSON.marshal(event))), file=events, flush=True)
        stored.get()

    threading.Thread(target=follow_parent, daemon=True).start()
    handler = (
        lark.EventDispatcherHandler.builder("", "")
        .register_p2_customized_event("im.message.receive_v1", pass_on)
        .register_p2_card_action_trigger(pass_on)
        .build()
    )
    try:
        # At INFO it would log the connection's address, which holds a ticket.
        lark.ws.Client(**credentials, event_handler=handler, log_level=lark.LogLevel.WARNING).start()
    finally:
        os._exit(1)  # The SDK has logged the cause, and a normal exit would wait for the reading thread.


if __name__ == "__main__":
    main()
