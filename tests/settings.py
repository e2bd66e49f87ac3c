"""The product's settings, cut off from the developer's own home, keys and servers.

pytest-django loads this before any conftest, so it is also where the environment of every test is cleaned.
"""

import gc
import os
import zoneinfo
from functools import cache

# Imports make next to no garbage, and looking for it takes a third of their time. conftest.py turns it on again.
gc.disable()
zoneinfo.available_timezones = cache(zoneinfo.available_timezones)  # Each call opens 600 files.

for _name in list(os.environ):
    _models = _name.startswith(("OPENAI_", "ANTHROPIC_", "DEEPSEEK_", "GEMINI_", "OPENROUTER_"))
    _ours = _models or _name.startswith(("SUPERAGENT_", "CELERY_", "SENTRY_", "OTEL_", "PG"))
    if (_ours and _name != "SUPERAGENT_CACHE") or _name in ("DATABASE_URL", "REDIS_URL"):
        del os.environ[_name]
os.environ["SUPERAGENT_HOME"] = "/dev/null/a-test-must-name-its-own-home"

from superagent.settings import *  # noqa: E402, F403

SECRET_KEY = "only for tests"
EXECUTOR_TOKEN = "executor-token-only-for-tests"
WHITENOISE_AUTOREFRESH = True  # or each test's client would list every static file
PASSWORD_HASHERS = ["django.contrib.auth.hashers.MD5PasswordHasher"]  # the real one takes 0.3 s a user
