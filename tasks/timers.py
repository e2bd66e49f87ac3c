"""Pauses that tests shorten, by setting SUPERAGENT_TEST_SPEED to a factor.

Leases and other deadlines are never shortened, because a busy machine would miss them.
"""

import os

_SPEED = float(os.environ.get("SUPERAGENT_TEST_SPEED") or 1)


def pause(seconds: float) -> float:
    return seconds / _SPEED
