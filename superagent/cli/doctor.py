"""`doctor`: tries each part, and says how to mend one that fails."""

import importlib.metadata
import os
import shutil
import sys
from collections.abc import Callable
from importlib.util import find_spec
from pathlib import Path

import click

from superagent.stack import StackError, connections, programs, running, sandbox
from superagent.stack.home import Home, cache_folder


def check_install() -> str:
    for distribution in importlib.metadata.distributions(name="watchdog"):
        raise StackError(
            f"PyPI's watchdog {distribution.version} is installed beside superagent, which has a package of that name: "
            "reinstall superagent in a virtual environment of its own."
        )
    root = Path(__file__).resolve().parents[2]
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
    bwrap, trouble = sandbox.find(cache_folder())
    if trouble:
        raise StackError(trouble)
    return f"starts, with {bwrap}"


def check_model() -> str:
    from workers import llm

    os.environ["DJANGO_SETTINGS_MODULE"] = "superagent.settings"  # they say where the prompts are
    try:
        if not llm.is_configured():
            return (
                "no key or URL is set in this shell, so a stack started here serves a small local model for trying the "
                "product; for real work set DEEPSEEK_API_KEY, OPENAI_API_KEY or OPENAI_BASE_URL"
            )
        model = llm.configured("worker")
        llm.check(model)
    except llm.ModelError as error:
        raise StackError(str(error)) from error
    return f"{model.name} answers"


CHECKS: dict[str, Callable[[], str]] = {
    "install": check_install,
    "stack": check_processes,
    "database": check_database,
    "broker": check_broker,
    "sandbox": check_sandbox,
    "model": check_model,
}


@click.command()
def doctor() -> None:
    """Check the install, database, broker, sandbox and model, and say how to mend each. Exit with 0 if all are well."""
    well = True
    for part, check in CHECKS.items():
        try:
            verdict, words = click.style("ok  ", fg="green"), check()
        except (StackError, OSError) as error:
            verdict, words, well = click.style("FAIL", fg="red"), str(error), False
        click.echo(f"{verdict} {part:9}{words}")
    sys.exit(0 if well else 1)
