"""The interactive prompt of `chat`. Replies appear above it, and the running Tasks below."""

from prompt_toolkit import PromptSession
from prompt_toolkit.patch_stdout import patch_stdout
from prompt_toolkit.styles import Style
from rich.text import Text

from superagent.cli.text import one_line
from superagent.cli.ui import outcome
from superagent.cli.ui.conversation import Conversation
from superagent.cli.ui.screen import Screen
from superagent.step_display import count

_STYLE = Style.from_dict({"prompt": "bold", "bottom-toolbar": "noreverse fg:ansibrightblack"})
_MIN_TASK_WIDTH = 30


def talk(conversation: Conversation) -> None:
    """Read and send lines until Ctrl-D, or Ctrl-C on an empty line."""
    screen = Screen()
    screen.print(f"This is {conversation.name}. Type at any time; /stop stops your Tasks, and Ctrl-D leaves.", "dim")
    if conversation.earlier:
        screen.print("Earlier:", "dim")
    for reply in conversation.earlier:
        screen.print(reply["text"].strip(), "dim", lead="» ", wrap=False)
    session: PromptSession[str] = PromptSession(
        "> ",
        bottom_toolbar=lambda: bottom_line(conversation, screen.console.width),
        refresh_interval=0.3,
        style=_STYLE,
    )
    # `raw` lets the Screen's colours through. The Screen has removed all other escapes from the text.
    with patch_stdout(raw=True), conversation.live():
        while True:
            try:
                conversation.send(session.prompt())
            except EOFError:
                return
            except KeyboardInterrupt:
                if not session.default_buffer.text:
                    return


def bottom_line(conversation: Conversation, width: int) -> str:
    if conversation.problem:
        queued = f" with {count(len(unsent), 'line')} to send" if (unsent := conversation.unsent) else ""
        return _cut(f"Trying again{queued}: {conversation.problem}", width)
    activity = conversation.activity
    parts = ["Thinking…"] if conversation.unsent or activity["undecided"] else []
    tasks = activity["tasks"][-max(width // _MIN_TASK_WIDTH, 1) :]
    if hidden := len(activity["tasks"]) - len(tasks):
        parts.append(f"{hidden} more")
    cells = (width - sum(len(part) + 3 for part in parts)) // max(len(tasks), 1) - 3
    parts += [_cut(f"[{outcome.short_status(task)}] {task['goal']}", cells) for task in tasks]
    return " · ".join(parts) or "No Task is running."


def _cut(text: str, cells: int) -> str:
    line = Text(one_line(text[:1000]))
    line.truncate(max(cells, 1), overflow="ellipsis")
    return line.plain
