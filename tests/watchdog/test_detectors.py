from dataclasses import replace
from uuid import UUID

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tasks.text.templates import render_macro
from watchdog.detectors import WINDOW, Action, Finding, detect
from watchdog.interventions import TEXTS

REPORT = "FAILED tests/test_prices.py::test_total - AssertionError: the total of an empty basket is not zero\n" * 2


def shell(command, result="", failed=False, **more):
    return Action("shell", {"command": command}, result, failed, **more)


def edit(old, new, path="a.py"):
    return Action("edit_file", {"path": path, "old": old, "new": new}, f"Edited {path}.", False)


def write(content, path="a.py"):
    return Action("write_file", {"path": path, "content": content}, "Wrote it.", False)


def work(count):
    return [write(f"draft {n}\n", f"{n}.txt") for n in range(count)]


def rounds(count, make):
    return [action for n in range(count) for action in make(n)]


def uuid(n):
    return UUID(int=n)


def first_alarm(actions):
    """The number of actions taken by then, and the detector."""
    findings = ((n, detect(actions[:n])) for n in range(len(actions) + 1))
    return next(((n, finding.detector) for n, finding in findings if finding), None)


MISSING = shell("cat missing.txt", "No such file", True)

STUCK = {
    "one call": ([MISSING] * 9, 4, "repeat"),
    "one call that works": ([shell("ls", "a.py")] * 9, 4, "repeat"),
    "arguments in another order": (
        [Action("t", {"a": 1, "b": 2}, ""), Action("t", {"b": 2, "a": 1}, "")] * 3,
        4,
        "repeat",
    ),
    "spacing": ([shell("cat" + " " * n + "x", "x") for n in range(1, 9)], 4, "near_repeat"),
    "a fresh id in a failing call": ([shell(f"get --id {uuid(n)}", "401", True) for n in range(9)], 4, "near_repeat"),
    "a cycle with times": (rounds(5, lambda n: [MISSING, shell("date", f"10:00:0{n}")]), 6, "near_repeat"),
    "different failures": ([shell(f"try {n}", f"error {n}", True) for n in range(9)], 8, "errors"),
    "an edit and its reverse": (
        rounds(3, lambda n: [edit("a", "b"), shell(f"look {n}"), edit("b", "a"), shell(f"see {n}")]),
        7,
        "undo",
    ),
    "two versions of a file": (
        rounds(3, lambda n: [write("a\n"), shell(f"look {n}"), write("b\n"), shell(f"see {n}")]),
        7,
        "undo",
    ),
    "edits that never move a test": (
        rounds(9, lambda n: [edit(f"v{n}", f"v{n + 1}"), shell("pytest", f"1 failed in 0.{n}s", True)]),
        10,
        "recurring",
    ),
    "new calls with one long answer": (
        [shell(f"fix {n}; pytest | tail", REPORT) for n in range(20)],
        11,
        "no_progress",
    ),
    # The first look after something new is free, as it may be a check.
    "reading the same files in any order": (
        [shell(f"cat {name}", name) for name in "abcdefg" + "gcafbed" + "bdgeacf" + "ebagdfc"],
        23,
        "no_progress",
    ),
    "costly second looks": (
        [shell(f"cat {name}", name, tokens=15_000) for name in "abcd" + "dbca" + "cdab"],
        12,
        "no_progress",
    ),
}

HEALTHY = {
    "nothing yet": [],
    "a poll with a counter": [shell("status", f"built {n} of 25 targets") for n in range(25)],
    "a poll that fails until it is ready": [shell("status", f"{n}% ready", True) for n in range(50)],
    "a poll that advances every third time": [shell("status", f"built {n // 3}") for n in range(90)],
    "a poll between sleeps": rounds(40, lambda n: [shell("sleep 2", "", None), shell("status", f"{n // 2}%", None)]),
    "a change deep in a long output": [shell("log", "same\n" * 5000 + f"{n}\n" + "same\n" * 5000) for n in range(9)],
    "waiting between looks": rounds(30, lambda n: [MISSING, Action("wait", {}, "Over.", waited=True)]),
    "long builds": [shell("make", "started", waited=True)] * 9,
    "fresh content for a few files": [write(f"draft {n}\n", f"{n % 10}.txt") for n in range(300)],
    "checks that keep passing": rounds(
        30, lambda n: [edit(f"v{n}", f"v{n + 1}"), shell("lint", "ok"), shell("pytest", "." * 200)]
    ),
    "failures that get fewer": rounds(20, lambda n: [edit(f"v{n}", "w"), shell("pytest", f"{20 - n} failed", True)]),
    "a batch of ids": [shell(f"archive {uuid(n)}", "Done.") for n in range(50)],
    "a fix taken out and put back": [edit("a", "b"), shell("t", "ok"), edit("b", "a"), MISSING, edit("a", "b")],
    "one change in many files": rounds(9, lambda n: [edit("a", "b", f"{n}.py"), edit("b", "a", f"{n}.md")]),
    "costly new work": [replace(action, tokens=100_000) for action in work(20)],
}


@pytest.mark.parametrize(("actions", "taken", "detector"), STUCK.values(), ids=STUCK)
def test_a_rut_is_found_and_forgotten_once_the_task_moves_on(actions, taken, detector):
    assert first_alarm(actions) == (taken, detector)
    assert detect(actions[:taken]).exact == (detector == "repeat")
    assert detect([*actions[:taken], shell("something else", "news")]) is None


@pytest.mark.parametrize("actions", HEALTHY.values(), ids=HEALTHY)
def test_healthy_work_raises_no_alarm(actions):
    assert first_alarm(actions) is None


def test_each_detector_has_words_of_its_own():
    names = {"cycle", *(detector for _, _, detector in STUCK.values())}
    assert len({render_macro(TEXTS, "seen", finding=Finding(name, False, 0, 5, "")) for name in names}) == len(names)


def test_a_finding_says_where_the_trouble_began_and_what_was_seen():
    assert detect(work(100) + [MISSING] * 5) == Finding("repeat", True, 100, 5, 'shell {"command": "cat missing.txt"}')


@pytest.mark.parametrize("period", range(2, 7))
def test_a_cycle_is_found_in_its_third_round(period):
    actions = work(2) + [shell(f"step {n}", "ok") for n in range(period)] * 3
    finding = detect(actions)
    assert (finding.detector, finding.exact, finding.first, finding.count) == ("cycle", True, 2, 3)
    assert finding.example.count("step") == period


@pytest.mark.parametrize(
    "noise",
    [
        "2026-01-31T09:30:0{}.123Z",
        "179000000{}",
        "took 0.{}s",
        "1{} ms",
        "<Job at 0x7f3a2b1c000{}>",
        "commit 3fa9c1{}",
        "req_8Hq2Zx{}",
        "pid 41{}",
        "/tmp/tmpab_cd{}x/out",
    ],
)
@pytest.mark.parametrize("body", ["", "a line of a long log\n" * 3000], ids=["short", "long"])
def test_noise_in_a_result_does_not_hide_a_repeat(noise, body):
    actions = [shell("run", f"{noise.format(n)}\n{body}refused, {noise.format(n)}") for n in range(4)]
    assert first_alarm(actions) == (4, "near_repeat")


def test_a_poll_that_stops_advancing_is_found():
    assert first_alarm([shell("status", f"built {min(n, 10)}") for n in range(20)]) == (14, "repeat")


def test_a_loop_after_a_wait_is_counted_from_the_wait():
    assert detect([MISSING] * 3 + [replace(MISSING, waited=True)] + [MISSING] * 4).first == 4


def test_an_example_is_one_short_line():
    example = detect([write("line\n" * 10_000)] * 4).example
    assert len(example) == 100
    assert "\n" not in example


ARGUMENTS = st.sampled_from(
    ["text", None, [1], {}, {"old": "a", "new": "b"}, {"old": "b", "new": "a"}, {"old": 1, "new": "a\n"}]
)
ACTIONS = st.builds(Action, st.just("t"), ARGUMENTS, st.sampled_from(["", "a", REPORT]), st.none() | st.booleans())


@given(st.lists(ACTIONS, min_size=WINDOW, max_size=WINDOW + 20))
def test_only_the_window_matters(actions):
    finding = detect(actions[-WINDOW:])
    assert detect(actions) == (finding and replace(finding, first=finding.first + len(actions) - WINDOW))
