import pytest

from superagent.cli.ui.screen import Screen
from superagent.step_display import Narrator


def told(capsys, *steps):
    screen, narrator = Screen(), Narrator()
    for step in steps:
        for line in narrator.tell(*step):
            screen.tell(line)
    return capsys.readouterr().out


def shell(command):
    return {"id": command, "name": "shell", "arguments": {"command": command}}


def result(text):
    return "result", {"text": text, "data": {"exit_code": 0}}


def test_text_brings_no_markup_or_escapes_of_its_own(capsys):
    hostile = "[red]a[/oops] :smile: \x1b[2J\x1b]52;c;eA==\x07\x1bc\x9b1m\x08\u202e\rb"
    output = told(capsys, ("reply", {"text": hostile, "calls": [shell(hostile)]}), result(hostile))
    assert output.count("[red]a[/oops] :smile:") == 3
    assert output.replace("\n", "").isprintable()


def test_each_call_of_a_reply_stands_above_its_own_result(capsys):
    output = told(capsys, ("reply", {"calls": [shell("one"), shell("two")]}), result("1"), result("2"))
    assert output == "• $ one\n    1\n• $ two\n    2\n"


def test_a_warning_is_shown_and_reasoning_is_not(capsys):
    assert told(capsys, ("reply", {"reasoning": "Hmm.", "warning": "Too small."})) == "! Warning: Too small.\n"


def test_long_output_shows_its_end_and_says_how_much_is_left_out(capsys):
    lines = told(capsys, result("\n".join(map(str, range(100))))).splitlines()
    assert (lines[0].strip(), lines[-1].strip(), len(lines)) == ("… 92 earlier lines", "99", 9)


@pytest.mark.parametrize("name", ["shell", "edit_file", "write_file", "search", "finish", "no_such_tool"])
def test_a_call_with_arguments_of_the_wrong_type_is_still_told(capsys, name):
    arguments = {"command": 1, "path": None, "content": [], "pattern": {}}
    assert name in told(capsys, ("reply", {"calls": [{"id": "c1", "name": name, "arguments": arguments}]}))
