"""A bucket that cannot be used."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from django.conf import settings
from django.test import override_settings

from superagent.environment import Environment


class _Refusing(BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        self.server.on_request()
        self.send_error(403)  # boto3 would pause and try again after a 503

    do_HEAD = do_PUT = do_DELETE = do_GET

    def log_message(self, *_: object) -> None:
        pass


@contextmanager
def bucket_away(on_request: Callable[[], object] = lambda: None) -> Iterator[None]:
    """Within it, this process's files are in a store that refuses every request."""
    with ThreadingHTTPServer(("127.0.0.1", 0), _Refusing) as store:
        store.on_request = on_request
        threading.Thread(target=store.serve_forever, args=[0.01], daemon=True).start()
        url = f"s3://key:secret@files?endpoint=http://127.0.0.1:{store.server_port}&region=here"
        bucket = {"BACKEND": "superagent.buckets.Bucket", "OPTIONS": Environment(storage_url=url).bucket_options()}
        try:
            with override_settings(STORAGES={**settings.STORAGES, "default": bucket}):
                yield
        finally:
            store.shutdown()
