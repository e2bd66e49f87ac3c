import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.processes import sleeper
from tests.stack import until
from workers.executor.inside.terminal import Terminal


def shown(*chunks: bytes) -> str:
    terminal = Terminal()
    return "".join(map(terminal.feed, chunks)) + terminal.screen


def about(driver, op, id, **arguments):
    return driver.executor._state("task").workspaces["work"].file_tool(driver.spec, op, id=id, **arguments)


@pytest.mark.parametrize(
    ("printed", "expected"),
    [
        ("10%\r50%\r100%\ndone\n", "100%\ndone\n"),
        ("one\r\ntwo\r\r\n", "one\ntwo\n"),
        ("a long frame\r\x1b[Kshort\n", "short\n"),
        ("a long frame\x1b[2K\x1b[1Gshort", "short"),
        ("abcdef\rXY", "XYcdef"),
        ("wait |\b/\b-\bok", "wait ok"),
        ("a 1\nb 1\n\x1b[2Aa 2\nb 2\nend\nmore\n", "a 2\nb 2\nend\nmore\n"),
        ("kept\na 1\nb 1\n\x1b[2F\x1b[Ja 2\n", "kept\na 2\n"),
        ("at \x1b710\x1b820\n", "at 20\n"),
        ("\x1b[1;31mred\x1b(B\x1b[m \x1b[?25lplain\x07", "red plain"),
        ("\x1b]0;title\x07\x1b]8;;http://a.test\x1b\\link\x1b]8;;\x1b\\", "link"),
        ("\x1b]never ended\nerror\n", "\nerror\n"),
        ("error\x1b[H\x1b[2J\x1b[3Jwatching\n", "error\nwatching\n"),
        ("é\tü\x00\n\n", "é\tü\x00\n\n"),
    ],
)
def test_output_reads_as_a_terminal_shows_it_wherever_it_is_split(printed, expected):
    data = printed.encode()
    assert {shown(data[:cut], data[cut:]) for cut in range(len(data))} == {expected}


@given(st.lists(st.sampled_from(["word", "\n", "\n" * 250, "é" * 15_000, "line\n" * 199]), max_size=8))
def test_plain_output_is_unchanged(parts):
    assert shown(*(part.encode() for part in parts)) == "".join(parts)


@given(st.lists(st.sampled_from([*"\x1b[]\r\n\b78ABCDEFGHJKMcsu;09a", "\x1b[", "\x1b[99999", "\n" * 300])))
def test_no_sequence_breaks_the_terminal_or_is_left_in_the_text(parts):
    assert not set(shown(*(part.encode() for part in parts))) & set("\x1b\r\b")


def test_progress_bars_are_collapsed_before_output_is_cut(driver):
    bar = r"for n in $(seq 2000); do printf '\r\033[K%d of 2000 [########]' $n; done; echo"
    assert driver.output(f"{bar}; echo oops; {bar}") == "2000 of 2000 [########]\noops\n2000 of 2000 [########]"


def test_output_that_is_too_long_for_an_artifact_is_whole_in_a_file(driver):
    log = "/sandbox/home/.superagent/output/long.log"
    assert f"{log} has all of it" in driver.run("seq 900000", id="long")["output"]
    assert driver.output(f"seq 900000 | cmp - {log} && echo same") == "same"


def test_a_running_commands_output_can_be_read(driver):
    assert driver.run(r"printf '1%%\r2%%'; sleep 600", id="slow", wait=0) is None
    until("its output", lambda: about(driver, "output", "slow") == {"output": "2%", "started": True})
    assert about(driver, "output", "unknown") == {"output": "", "started": False}


def test_a_command_can_be_stopped_alone_and_also_before_it_starts(driver):
    (bystander, bystanders), (command, copies) = sleeper(), sleeper()
    driver.run(f"{bystander} &")
    assert driver.run(f"echo begun; setsid {command} & {command}; touch went-on", id="slow", wait=0) is None
    until("both", lambda: copies() == 2)
    for ending in (about(driver, "interrupt", "slow", why="enough"), driver.run("", id="slow")):
        assert (ending["output"], ending["exit_code"], ending["stopped"]) == ("begun\n", None, "enough")
    until("them to die", lambda: not copies())
    about(driver, "interrupt", "later", why="enough")
    assert driver.run("touch went-on", id="later")["stopped"] == "enough"
    assert bystanders() == 1 and "went-on" not in driver.output("ls")


def test_stopping_a_command_that_has_just_ended_gives_its_real_ending(driver):
    ending = driver.run("echo done; exit 3", id="quick")
    assert about(driver, "interrupt", "quick", why="enough").items() >= {"exit_code": 3, "stopped": ""}.items()
    assert about(driver, "output", "quick")["output"] == ending["output"]


@pytest.mark.parametrize(
    "command",
    [
        "env -u PYTHONUNBUFFERED python3 -c 'import time; print(6 * 7); time.sleep(600)'",
        "(echo $((6 * 7)); sleep 600) | grep 2 | tail -n 5",
        "(trap '' INT; echo $((6 * 7)); sleep 600) | sort",
    ],
)
def test_buffered_output_survives_being_stopped_and_the_shell_goes_no_further(driver, command):
    assert driver.run(f"{command}; touch went-on", id="slow", wait=0) is None
    is_asleep = "grep -qs nanosleep /proc/[0-9]*/wchan || grep -qsx sleep /proc/[0-9]*/comm"
    until("it to sleep", lambda: driver.run(is_asleep)["exit_code"] == 0)
    assert "42\n" in about(driver, "interrupt", "slow", why="enough")["output"]
    assert "went-on" not in driver.output("ls")
