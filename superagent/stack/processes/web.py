"""The API and the console, on gunicorn's threads."""

import logging
from typing import Any

from gunicorn.app.base import BaseApplication

from superagent.stack import logs


class Web(BaseApplication):
    def __init__(self, host: str, port: int) -> None:
        self.address = f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
        super().__init__()

    def load_config(self) -> None:
        options = {
            "bind": self.address,
            "worker_class": "gthread",
            "threads": 128,  # each connected Machine holds one
            "keepalive": 30,
            "graceful_timeout": 3,
            "preload_app": True,
            "control_socket_disable": True,  # all of a user's stacks would share one
        }
        for name, value in options.items():
            if name in self.cfg.settings:
                self.cfg.set(name, value)

    def load(self) -> Any:
        from django.urls import get_resolver

        from superagent.wsgi import application

        for handler in logging.getLogger("gunicorn.error").handlers:
            handler.setFormatter(logs.Formatter())
        get_resolver().url_patterns  # noqa: B018  a broken install fails now, and not at the first request
        return application
