"""`superagent doctor`: tests each part of the install, and says how to fix what fails."""

import importlib.metadata
import itertools
import os
import shutil
import sys
from collections.abc import Callable, Iterator
from importlib.util import find_spec
from pathlib import Path
from urllib.parse import quote

import click

from superagent.cli import client as clients
from superagent.cli.text import one_line
from superagent.cli.ui import model_info
from superagent.stack import StackError, connections, programs, running
from superagent.stack.home import Home, cache_folder

# The verdict, the part that was tested, and the details.
Finding = tuple[str, str, str]
_COLOURS = {"ok": "green", "warn": "yellow", "FAIL": "red"}


def check_install() -> str:
    for distribution in importlib.metadata.distributions(name="watchdog"):
        raise StackError(
            f"PyPI's watchdog {distribution.version} is installed beside superagent, which has a package of that name: "
            "reinstall superagent in a virtual environment of its own."
        )
    root = Path(__file__).resolve().parents[3]
    for package in ("tasks", "watchdog", "workers"):
        origin = spec.origin if (spec := find_spec(package)) else None
        if not origin or Path(origin).resolve().parents[1] != root:
            raise StackError(
                f"`import {package}` finds {origin or 'nothing'}, and not superagent's package: "
                "unset PYTHONPATH, or reinstall superagent in a virtual environment of its own."
            )
    if not shutil.which("git"):
        raise StackError("git is not on PATH: install it.")
    return f"superagent {importlib.metadata.version('superagent')} on Python {sys.version.split()[0]}"


def check_processes() -> str:
    home = Home()
    if not (stack := running(home)):
        return f"none is running for {home.path}; `superagent up` starts one"
    if late := stack.waiting_for():
        raise StackError(f"The stack is waiting for {', '.join(late)}: read why in {home.logs}.")
    return f"ready at {stack.url}"


def check_database() -> str:
    stack = running()
    if url := stack.database_url if stack else os.environ.get("DATABASE_URL"):
        return f"{connections.check_database(url)} at {connections.address(url)}"
    return f"the stack will start the PostgreSQL in {programs.postgres(cache_folder(), Home().postgres_version())}"


def check_broker() -> str:
    stack = running()
    if url := stack.redis_url if stack else os.environ.get("REDIS_URL"):
        return f"{connections.check_broker(url)} at {connections.address(url)}"
    return f"the stack will start {programs.redis(cache_folder())}"


def check_sandbox() -> str:
    bwrap, problem = programs.check_sandbox(cache_folder())
    if problem:
        raise StackError(problem)
    return f"starts, with {bwrap}"


CHECKS: dict[str, Callable[[], str]] = {
    "install": check_install,
    "stack": check_processes,
    "database": check_database,
    "broker": check_broker,
    "sandbox": check_sandbox,
}


def check_parts() -> Iterator[Finding]:
    for part, check in CHECKS.items():
        try:
            yield "ok", part, check()
        except (StackError, OSError) as error:
            yield "FAIL", part, str(error)


def check_models() -> Iterator[Finding]:
    """Have the running stack test its models, as only it knows the Roles. Also test this shell's if they differ."""
    if clients.remote() or running():
        try:
            client = clients.connect()
            found, differ = model_info.check(client), model_info.unused_variables(client)
        except clients.Failure as failure:
            yield "FAIL", "model", f"The stack's models could not be tested: {failure.message}"
            return
        for each in found["models"] or [found]:
            verdict = "FAIL" if not each["ok"] else "warn" if each["advice"] else "ok"
            yield verdict, "model", one_line(f"{each['detail']} {each['advice']}")
        if not differ:
            return
        yield "warn", "model", f"The running stack does not use this shell's {', '.join(differ)}, which is tried next."
    yield from _check_models_of_this_shell()


def _check_models_of_this_shell() -> Iterator[Finding]:
    from workers import llm
    from workers.llm.configuration import HOW_TO_CONFIGURE, PARTS

    os.environ["DJANGO_SETTINGS_MODULE"] = "superagent.settings"  # The settings locate the prompt templates.
    if not llm.is_configured():
        serves = "a stack started here serves a small local model for trying the product"
        yield "ok", "model", f"no key or URL is set in this shell, so {serves}; for real work {HOW_TO_CONFIGURE}"
        return
    try:
        wanted = {(model.name, model.effort): model for model in map(llm.configured, PARTS)}
    except llm.ModelError as error:
        yield "FAIL", "model", str(error)
        return
    for model in wanted.values():
        try:
            worked, doubt = llm.check(model)
            yield "warn" if doubt else "ok", "model", f"{worked} {doubt}".strip()
        except llm.ModelError as error:
            yield "FAIL", "model", str(error)


def check_channels() -> Iterator[Finding]:
    """Have the running stack test its channels, as only it can read their credentials."""
    try:
        if not (clients.remote() or running()):
            yield "ok", "channels", "not tested, as that needs a running stack"
            return
        client = clients.connect()
        channels = [channel for channel in client.each("channels/") if channel["enabled"]]
        for channel in channels:
            yield _check_channel(client, channel)
        if not channels:
            yield "ok", "channels", "there are none; `superagent init` in a checkout adds its forge"
    except clients.Failure as failure:
        yield "FAIL", "channels", f"They could not be tested: {failure.message}"


def _check_channel(client: clients.Client, channel: clients.Json) -> Finding:
    try:
        found = client.post(f"channels/{quote(channel['name'])}/check/")
    except clients.Failure as failure:
        return "FAIL", "channel", f"{channel['name']} could not be tested: {failure.message}"
    words = one_line(f"{channel['name']}: {found['detail']} {found['advice']}")
    if found["ok"] and channel["error"]:
        return "warn", "channel", f"{words}; but when it last polled or listened: {one_line(channel['error'])}"
    return "ok" if found["ok"] else "FAIL", "channel", words


@click.command()
def doctor() -> None:
    """Check the install, database, broker, sandbox, models and channels, and say how to fix each problem.

    Exit with 0 unless one fails.
    """
    healthy = True
    for verdict, part, words in itertools.chain(check_parts(), check_models(), check_channels()):
        healthy &= verdict != "FAIL"
        click.echo(f"{click.style(f'{verdict:4}', fg=_COLOURS[verdict])} {part:9}{words}")
    sys.exit(0 if healthy else 1)
