"""Shows which model a stack uses, and warns if this shell's model variables differ from the stack's."""

import contextlib
import os
from collections.abc import Mapping

import psutil

from superagent.cli.client import Client, Json
from superagent.cli.ui.screen import Screen

_VARIABLES = (
    "OPENAI_API_KEY",
    "OPENAI_BASE_URL",
    "ANTHROPIC_API_KEY",
    "ANTHROPIC_BASE_URL",
    "DEEPSEEK_API_KEY",
    "GEMINI_API_KEY",
    "OPENROUTER_API_KEY",
    "SUPERAGENT_MODEL_API",
    "SUPERAGENT_WORKER_MODEL",
    "SUPERAGENT_LOCAL_MODEL",
)


def show_model(client: Client, role: str | None = None) -> None:
    if name := client.get("model/", role=role or "")["name"]:
        Screen(stderr=True).print(f"Model: {name}", "dim")
    warn_of_unused_variables(client)


def check(client: Client) -> Json:
    """Have the stack test its models. Each gets two calls of up to 90 s."""
    return client.post("model/check/", seconds=200)


def unused_variables(client: Client) -> list[str]:
    its_own = _variables_of_the_stack(client)
    return [name for name in _VARIABLES if os.environ.get(name, "") not in ("", its_own.get(name))]


def warn_of_unused_variables(client: Client) -> None:
    if client.stack_keeps_running and (unused := unused_variables(client)):
        advice = "; restart it from this shell to change them" if client.local else ""
        warning = f"The running stack uses its own model settings, and not your {', '.join(unused)}{advice}."
        Screen(stderr=True).print(warning, "yellow", lead="! ")


def _variables_of_the_stack(client: Client) -> Mapping[str, str]:
    """Read the local supervisor's environment, so that no key has to pass through the API to be compared."""
    with contextlib.suppress(psutil.Error):
        if client.local and (supervisor := client.local.supervisor.find()):
            return supervisor.environ()
    return {}
