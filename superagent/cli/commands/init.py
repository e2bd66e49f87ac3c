"""`superagent init`: sets up a Project and a forge channel for the current checkout."""

import os
import shlex
import sys
from dataclasses import dataclass, field
from pathlib import Path

import click

from superagent import yaml_files
from superagent.cli import client as clients
from superagent.cli import init_proposal
from superagent.cli.client import Client, Failure, Json
from superagent.cli.commands.configuration import show_changes
from superagent.cli.toolchain import detection
from superagent.cli.toolchain.checkout import Checkout
from superagent.cli.ui import model_info
from superagent.cli.ui.screen import Screen
from tasks.errors import Invalid


@dataclass(frozen=True)
class Token:
    source: str
    value: str = field(default="", repr=False)


@click.command()
@click.option("--forge", metavar="KIND", help="The kind of forge, if it cannot be detected from the remote.")
@click.option("--api-url", metavar="URL", help="The forge's API, if it is not at the default path on that host.")
@click.option("--token-env", metavar="NAME", help="The environment variable that contains the forge's token.")
@click.option("--yes", "-y", is_flag=True, help="Accept the proposal, and ask nothing.")
def init(forge: str | None, api_url: str | None, token_env: str | None, yes: bool) -> None:
    """Propose a Project and its forge channel for this checkout, test the keys, and apply them.

    It uses the running stack, or starts one meanwhile. Nothing is applied unless the model and the forge both answer.
    """
    checkout = Checkout.open(str(Path.cwd()), advice="run `superagent init` in a clone of your repository")
    if not (remote := checkout.origin()):
        raise Failure(f"{checkout.path} has no remote named origin: add it with `git remote add origin URL`.")
    named = None if token_env is None else _from_variable(token_env)
    commands = detection.commands(checkout.path, checkout.files())

    with clients.connect_or_start(require_sandbox=False) as client:
        configured = client.get("configuration/")
        asked = {"remote": remote, "kind": forge or None, "api_url": api_url or None}
        found = client.post("configuration/forge/", asked, idempotent=True)
        kept = Token("its stored credentials") if init_proposal.existing_channel(found, configured) else None
        token = named or kept or _find_token(found, may_ask=not yes)
        document = _confirm(init_proposal.propose(found, commands, configured), token, yes=yes)
        if token.value:
            document["channels"][0]["token"] = token.value
        _test(client, document)
        changes = client.post("configuration/", document, idempotent=True)["changes"]

    screen = Screen()
    show_changes(screen, changes)
    screen.print()
    if not client.stack_keeps_running:
        screen.print("The agent follows the forge and answers reviews only while `superagent up` runs.")
    project = next(change["name"] for change in changes if change["kind"] == "Project")
    screen.print("Try it:")
    screen.print(
        f'superagent run "Fix a typo in the README." --project {shlex.quote(project)} --pr', lead="  ", wrap=False
    )


def _from_variable(name: str) -> Token:
    if not (value := os.environ.get(name, "").strip()):
        # Do not print the name: after a mistake such as `--token-env $TOKEN`, it is the token itself.
        raise Failure("The variable that --token-env names is empty or not set; give its name, with no $.")
    return _checked(Token(f"the token in ${name}", value))


def _find_token(forge: Json, *, may_ask: bool) -> Token:
    for name in forge["token_variables"]:
        if os.environ.get(name, "").strip():
            return _from_variable(name)
    if not (may_ask and sys.stdin.isatty()):
        usual = " or ".join(forge["token_variables"])
        raise Failure(f"A token for {forge['api_url']} is needed: set {usual}, or name a variable with --token-env.")
    Screen(stderr=True).print(f"docs/channels/{forge['kind']}.md lists the scopes that the token needs.", "dim")
    typed = click.prompt(f"A token for {forge['repo']} at {forge['api_url']}", hide_input=True, err=True)
    return _checked(Token("the token that you typed", typed.strip()))


def _checked(token: Token) -> Token:
    if not (token.value and token.value.isascii() and token.value.isprintable()):
        raise Failure(f"{token.source[0].upper()}{token.source[1:]} is empty, or has characters that are not allowed.")
    return token


def _confirm(document: Json, token: Token, *, yes: bool) -> Json:
    screen, text = Screen(stderr=True), yaml_files.write(document).decode()
    while True:
        screen.print(f"\n{text}", wrap=False)
        try:
            document, error_text = _read(text), ""
        except (Failure, Invalid) as failure:
            error_text = str(failure)
        if error_text:
            screen.print(error_text, "red")
        else:
            screen.print(f"The channel uses {token.source}. Secrets are stored encrypted.")
            if not document["projects"][0].get("checks"):
                screen.print("It has no checks, so nothing will prove a change before its pull request.", "yellow")
        choices = click.Choice(["e", "n"] if error_text else ["y", "e", "n"], case_sensitive=False)
        question = "Edit it again, or not?" if error_text else "Apply it (y), edit it (e), or leave (n)?"
        answer = "y" if yes else click.prompt(question, type=choices, show_choices=bool(error_text), err=True)
        if answer == "y":
            return document
        if answer == "n":
            raise Failure("Nothing was applied.")
        text = click.edit(text, extension=".yaml", require_save=False) or text


def _read(text: str) -> Json:
    match document := yaml_files.read(text.encode(), "The proposal"):
        case {"projects": [dict()], "channels": [dict()]}:
            return document
    raise Failure("The proposal must keep one entry under `projects` and one under `channels`.")


def _test(client: Client, document: Json) -> None:
    screen = Screen(stderr=True)
    model_info.warn_of_unused_variables(client)
    findings = client.post("configuration/trial/", document, idempotent=True)["channels"]
    findings.append(model_info.check(client))
    for found in findings:
        mark, style = ("✓ ", "green") if found["ok"] else ("✗ ", "red")
        screen.print(f"{found['name']}: {found['detail']} {found['advice']}", style, lead=mark)
    if not all(found["ok"] for found in findings):
        raise Failure("Nothing was applied: fix that, and run `superagent init` again.")
