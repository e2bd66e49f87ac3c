"""Flower, which shows the pools and their queues. People reach it through web, at /flower/."""

import gc
import os
import signal
from pathlib import Path
from urllib.parse import unquote, urlsplit

from django.conf import settings
from flower import command, urls
from flower.app import Flower
from tornado import web
from tornado.options import options

from superagent.celery import app
from superagent.processes import flower_queues
from superagent.stack.errors import StackError


class _Stylesheet(web.RequestHandler):
    def get(self) -> None:
        self.set_header("Content-Type", "text/css")
        self.write(Path(self.settings["static_path"], "css/flower.css").read_bytes())
        self.write((settings.TEMPLATE_DIR / "flower/additions.css").read_bytes())


# These take the place of Flower's own.
_HANDLERS = [
    ("/flower/broker", flower_queues.Page),
    ("/flower/api/queues/length", flower_queues.Lengths),
    ("/flower/static/css/flower.css", _Stylesheet),
]


def run(host: str, port: int) -> None:
    login = urlsplit(settings.FLOWER_URL)
    if not (login.username and login.password):
        raise StackError("Flower needs a login: set SUPERAGENT_FLOWER_URL to http://user:password@host:port.")
    options.address, options.port = host, port
    options.basic_auth = [f"{unquote(login.username)}:{unquote(login.password)}"]
    options.url_prefix = "flower"
    options.max_tasks = 1_000  # Each takes about 5 KB, and by default it keeps a hundred times as many.
    # Python's default. A dropped job is in a cycle, so it stays until a full collection, which `set_up` makes rare.
    gc.set_threshold(700)
    options.purge_offline_workers = 60  # A restarted pool has a new name.
    options.enable_events = False  # The pools already send events.
    # A pool of threads cannot grow, shrink or end a job, and the other controls would bypass the audit log.
    options.read_only = True
    command.extract_settings()
    flower = Flower(capp=app, options=options, **urls.settings)
    flower.add_handlers(".*", _HANDLERS)
    for stop in (signal.SIGTERM, signal.SIGINT):
        signal.signal(stop, lambda *_: os._exit(0))  # It has nothing to save, and its threads may wait on Redis.
    flower.start_http_server()
    flower.start()
