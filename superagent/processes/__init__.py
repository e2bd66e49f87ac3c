"""The platform's processes, a file each. The local stack and a cluster run the same ones."""

import gc
import os

from superagent.stack.errors import StackError
from superagent.stack.home import Home


def set_up(*required: str) -> None:
    """Load Django and the Celery app, once the `required` fields of the environment are known to be set."""
    gc.disable()  # loading makes next to no garbage, and looking for some takes a third of its time
    import django

    from superagent.environment import Environment
    from superagent.observability import logs

    logs.cover_crashes()
    environment = Environment.load()
    if missing := [Environment.variable(name) for name in required if not getattr(environment, name)]:
        raise StackError(f"Set {' and '.join(missing)}, or start the whole local stack with `superagent up`.")
    os.environ["SUPERAGENT_HOME"] = str(Home().path)
    # Celery, gunicorn and Flower each import or read files from the current folder.
    os.chdir("/")
    os.environ["DJANGO_SETTINGS_MODULE"] = "superagent.settings"
    django.setup()
    import superagent.celery  # noqa: F401

    gc.freeze()
    gc.set_threshold(20_000)  # most of what a request or a Step makes is gone by then, and need not be looked at
    gc.enable()
