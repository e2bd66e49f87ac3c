"""`init` runs its guess in a real sandbox."""

import os

import pytest
import yaml

from tests.scripted_model import call, in_turn
from tests.stack import Stack, make_repo

FIX = call("edit_file", path="total", old="22", new="42")


def saved(stack, name):
    return next(each for each in yaml.safe_load(stack.cli("export").stdout)["projects"] if each["name"] == name)


def test_a_projects_later_tasks_find_a_tool_from_the_callers_home(stack, tmp_path):
    repo = make_repo(tmp_path / "proved", {"total": "22", "go.mod": "", ".gitignore": "downloaded"})
    real, folder = tmp_path / "sdk/go/bin/go", tmp_path / "local/bin"
    for each in (real.parent, folder):
        each.mkdir(parents=True)
    real.write_text('#!/bin/sh\nif [ "$1" = mod ]; then touch downloaded; else test -e downloaded; fi\n')
    real.chmod(0o755)
    (folder / "go").symlink_to(real)
    done = stack.cli("init", "--yes", cwd=repo, PATH=f"{folder}:{os.environ['PATH']}")
    assert done.returncode == 0 and "✓ Check passed" in done.stderr, done.stderr
    assert [saved(stack, "proved")[name] for name in ("setup", "checks")] == ["go mod download", ["go test ./..."]]
    (trial,) = stack.list("tasks/?project=proved")
    assert trial["usage"]["model_calls"] == 0
    assert stack.reaches(stack.task(in_turn(FIX), project="proved"), "succeeded")["verified"]


@pytest.mark.parametrize(
    ("name", "options", "said"),
    [
        ("bad-setup", ["--setup", "echo No such $((6 * 7)).; exit 3"], "No such 42."),
        ("bad-check", ["--check", "no-such-runner"], "not found"),
    ],
)
def test_commands_that_cannot_run_are_shown_failing_and_not_saved(stack, tmp_path, name, options, said):
    done = stack.cli("init", "--yes", *options, cwd=make_repo(tmp_path / name, {"Makefile": "test:\n\ttrue\n"}))
    assert done.returncode == 1 and said in done.stderr and "were not saved" in done.stderr, done.stderr
    assert not (saved(stack, name)["setup"] or saved(stack, name)["checks"])


def test_a_check_that_is_red_already_is_saved_with_a_warning(stack, tmp_path):
    repo = make_repo(tmp_path / "red", {"Makefile": "test:\n\t@echo 22 is not 42; false\n"})
    done = stack.cli("init", "--yes", cwd=repo)
    assert done.returncode == 0 and "22 is not 42" in done.stderr and "already fails" in done.stderr, done.stderr
    assert saved(stack, "red")["checks"] == ["make test"]


def test_a_failed_guess_can_be_edited_and_is_tried_again(stack, tmp_path):
    editor = tmp_path / "editor"
    editor.write_text('#!/bin/sh\nsed -i "s/no-such-runner/test -e total/" "$1"\n')
    editor.chmod(0o755)
    repo = make_repo(tmp_path / "edited", {"total": ""})
    done = stack.cli("init", "--check", "no-such-runner", cwd=repo, input="y\ne\ny\n", VISUAL=str(editor))
    assert done.returncode == 0 and "Project edited: created" in done.stdout, done.stderr
    assert saved(stack, "edited")["checks"] == ["test -e total"]


@pytest.mark.slow
def test_it_needs_no_stack_and_no_model(tmp_path):
    idle = Stack(tmp_path / "idle").migrated()
    try:
        repo = make_repo(tmp_path / "shop", {"Makefile": "test:\n\ttrue\n"})
        done = idle.cli("init", "--yes", cwd=repo, **dict.fromkeys(idle.model.env, ""))
    finally:
        idle.close()
    assert done.returncode == 0 and "✓ Check passed" in done.stderr and "local model" not in done.stderr, done.stderr
