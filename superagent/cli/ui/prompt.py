"""A conversation at a keyboard: a prompt that is always ready, with replies above it and the Tasks below."""

from prompt_toolkit import PromptSession
from prompt_toolkit.patch_stdout import patch_stdout
from prompt_toolkit.styles import Style
from rich.text import Text

from superagent.cli.ui import outcome
from superagent.cli.ui.conversation import Conversation
from superagent.cli.ui.screen import Screen, one_line
from superagent.step_display import count

_STYLE = Style.from_dict({"prompt": "bold", "bottom-toolbar": "noreverse fg:ansibrightblack"})
_LEAST_ROOM = 30


def talk(conversation: Conversation) -> None:
    """Return at Ctrl-D, or at Ctrl-C on an empty line."""
    screen = Screen()
    screen.say(f"This is {conversation.name}. Type at any time; /stop stops your Tasks, and Ctrl-D leaves.", "dim")
    if conversation.earlier:
        screen.say("Earlier:", "dim")
    for reply in conversation.earlier:
        screen.say(reply["text"].strip(), "dim", lead="» ", wrap=False)
    session: PromptSession[str] = PromptSession(
        "> ",
        bottom_toolbar=lambda: bottom_line(conversation, screen.console.width),
        refresh_interval=0.3,
        style=_STYLE,
    )
    # `raw` lets the Screen's colours through. It has taken every other escape out of the text.
    with patch_stdout(raw=True), conversation.live():
        while True:
            try:
                conversation.say(session.prompt())
            except EOFError:
                return
            except KeyboardInterrupt:
                if not session.default_buffer.text:
                    return


def bottom_line(conversation: Conversation, width: int) -> str:
    if conversation.trouble:
        held = f" with {count(len(unsent), 'line')} to send" if (unsent := conversation.unsent) else ""
        return _cut(f"Trying again{held}: {conversation.trouble}", width)
    activity = conversation.activity
    parts = ["Thinking…"] if conversation.unsent or activity["undecided"] else []
    tasks = activity["tasks"][-max(width // _LEAST_ROOM, 1) :]
    if hidden := len(activity["tasks"]) - len(tasks):
        parts.append(f"{hidden} more")
    room = (width - sum(len(part) + 3 for part in parts)) // max(len(tasks), 1) - 3
    parts += [_cut(f"[{outcome.doing(task)}] {task['goal']}", room) for task in tasks]
    return " · ".join(parts) or "No Task is running."


def _cut(text: str, cells: int) -> str:
    line = Text(one_line(text[:1000]))
    line.truncate(max(cells, 1), overflow="ellipsis")
    return line.plain
