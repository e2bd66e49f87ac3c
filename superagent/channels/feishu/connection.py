"""Feishu's long connection. The SDK's client runs in a subprocess: it is large, owns a global loop and cannot stop."""

import importlib.util
import json
import subprocess
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from superagent.channels.errors import Busy, Rejected


def require_sdk() -> None:
    if importlib.util.find_spec("lark_oapi") is None:
        raise Rejected(
            "The long connection needs the `feishu` extra: in the checkout, run "
            "`.venv/bin/uv sync --frozen --inexact --no-dev --extra feishu`. "
            "To use callbacks instead, set encrypt_key and verification_token."
        )


def listen(credentials: dict[str, str], handle: Callable[[dict[str, Any]], None], stop: threading.Event) -> None:
    """Pass each event to `handle`, and acknowledge it only once `handle` has returned."""
    require_sdk()
    # With -P, the modules beside the script cannot hide those that the SDK imports.
    command = [sys.executable, "-P", str(Path(__file__).with_name("sdk_process.py"))]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0) as child:
        assert child.stdin and child.stdout
        threading.Thread(target=_kill_on_stop, args=(stop, child), daemon=True).start()
        try:
            with suppress(BrokenPipeError):
                child.stdin.write(json.dumps(credentials).encode() + b"\n")
                for line in child.stdout:
                    if stop.is_set():
                        break
                    handle(json.loads(line))
                    child.stdin.write(b"\n")
        finally:
            child.kill()
    if not stop.is_set():
        raise Busy("The long connection ended; the listener's log has the cause.")


def _kill_on_stop(stop: threading.Event, child: subprocess.Popen[bytes]) -> None:
    while child.poll() is None:
        if stop.wait(1):
            child.kill()
            return
