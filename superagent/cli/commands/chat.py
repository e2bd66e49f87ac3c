"""`superagent chat`: say things in any order, while Tasks run."""

import signal
import sys

import click

from superagent.cli import client as clients
from superagent.cli.client import Client
from superagent.cli.ui import outcome
from superagent.cli.ui.conversation import Conversation
from superagent.cli.ui.screen import Screen, one_line
from superagent.step_display import count


@click.command()
@click.option("--project", metavar="NAME", help="The Project that your words are about, unless they name another.")
@click.option("--conversation", "name", metavar="NAME", help="The conversation to go on with.  [default: chat:<you>]")
def chat(project: str | None, name: str | None) -> None:
    """Talk to the agent, which starts, steers and stops Tasks as you go. Ctrl-D leaves.

    It uses the running stack, or starts one for the chat. Piped lines are said in turn, and it ends once they have
    all been dealt with.
    """
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    # Talk needs no sandbox, and a Task that lacks one says so itself.
    with clients.connect_or_start(clients.remote(), sandbox=False) as client:
        conversation = Conversation(client, (name or "").strip() or f"chat:{client.get('me/')['name']}", project)
        if sys.stdin.isatty() and sys.stdout.isatty():
            _from_keyboard(conversation)
            succeeded = True
        else:
            _from_pipe(conversation)
            succeeded = conversation.all_heard
        _take_leave(conversation, client)
    sys.exit(0 if succeeded and not conversation.unsent else 1)


def _from_keyboard(conversation: Conversation) -> None:
    from superagent.cli.ui import prompt  # Slow to import, and of no use to a pipe.

    prompt.talk(conversation)
    conversation.exchange()


def _from_pipe(conversation: Conversation) -> None:
    with conversation.live(), click.open_file("-", encoding="utf-8-sig", errors="replace") as lines:
        for line in lines:
            conversation.say(line)
    conversation.settle()


def _take_leave(conversation: Conversation, client: Client) -> None:
    screen, activity = Screen(stderr=True), conversation.activity
    for text in conversation.unsent:
        screen.say(f"This was not sent: {text}", "yellow")
    if conversation.trouble:
        screen.say(conversation.trouble, "yellow")
    if activity["undecided"]:
        screen.say(f"{count(activity['undecided'], 'line')} of yours still to be dealt with.")
    if activity["tasks"]:
        screen.say(f"{count(len(activity['tasks']), 'unfinished Task')}:")
    for task in activity["tasks"]:
        screen.say(f"{task['id']} [{outcome.doing(task)}] {one_line(task['goal'])[:80]}", lead="  ", wrap=False)
    if activity["undecided"] or activity["tasks"]:
        if client.stack_stays:
            screen.say("The work goes on, and `superagent chat` brings you back to it.")
        else:
            screen.say("The stack ends with this chat; the work goes on at the next `superagent chat` or `up`.")
