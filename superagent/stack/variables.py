"""The environment variables that the stack's children get."""

import os

from superagent.stack.ports import HOST
from workers.executor.egress import mirrors
from workers.executor.sandbox import CA_FILES

# These are meant for the caller's own project, and Celery, Flower and gunicorn would obey them.
EXCLUDED_PREFIXES = ("CELERY_", "DJANGO_", "FLOWER_", "GUNICORN_", "WEB_CONCURRENCY")
NOT_SECRET = {
    *("PATH", "HOME", "LANG", "LC_ALL"),
    *("HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "NO_PROXY"),
    *(*CA_FILES, "SSL_CERT_DIR"),
    *(*mirrors.VARIABLES, *mirrors.LOCATIONS),
}


def inherited() -> dict[str, str]:
    """Return the variables for the platform's processes, including secrets."""
    excluded = EXCLUDED_PREFIXES if os.environ.get("DATABASE_URL") else (*EXCLUDED_PREFIXES, "PG")
    variables = {name: value for name, value in os.environ.items() if not name.startswith(excluded)}
    if any(name.upper().endswith("_PROXY") for name in variables):
        direct = variables.get("no_proxy") or variables.get("NO_PROXY")
        if direct != "*":
            variables["no_proxy"] = variables["NO_PROXY"] = f"{direct},{HOST}" if direct else HOST
    return variables


def scrubbed() -> dict[str, str]:
    """Return the variables for the executor and the local model, which get no secrets."""
    return {name: value for name, value in inherited().items() if name.upper() in NOT_SECRET}
