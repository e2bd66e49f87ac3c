import json
import subprocess
import sys

import pytest
from click.testing import CliRunner

from superagent.cli.main import superagent


def run(label, commands):
    return {"label": label, "steps": [{"tool": "sh", "arguments": {"run": each}, "result": each} for each in commands]}


RUNS = [run("stuck", "aaaaaabc"), run("stuck", "ab"), run("succeeded", "aaaab"), *[run("succeeded", "a张c")] * 3]


def encoded(*runs):
    return "".join(json.dumps(each, ensure_ascii=False) + "\n" for each in runs).encode()


def evaluate(path, content):
    path.write_bytes(content)
    return CliRunner().invoke(superagent, ["eval", "watchdog", str(path)])


def test_runs_are_replayed_step_by_step_without_django_or_a_home(tmp_path):
    (tmp_path / "a.jsonl").write_bytes(encoded(*RUNS[:3]))
    (tmp_path / "b.jsonl").write_bytes(b"\xef\xbb\xbf" + encoded(*RUNS[3:]).replace(b"\n", b"\r\n\r\n"))
    command = [sys.executable, "-X", "importtime", "-m", "superagent", "eval", "watchdog", tmp_path, "--json"]
    done = subprocess.run(command, env={"SUPERAGENT_HOME": tmp_path / "home"}, capture_output=True, text=True)
    assert json.loads(done.stdout) == {
        "stuck": 2,
        "caught": 1,
        "succeeded": 4,
        "false_alarms": 1,
        "recall": 0.5,
        "false_alarm_rate": 0.25,
        "steps_saved": 0.4,
    }
    assert "django" not in done.stderr
    assert not (tmp_path / "home").exists()


def test_a_share_of_no_runs_is_shown_as_unknown(tmp_path):
    shown = evaluate(tmp_path / "runs", encoded(run("succeeded", ""))).output
    assert "recall            none" in shown
    assert "false_alarm_rate  0.000" in shown


def test_steps_recorded_as_failed_make_an_error_streak(tmp_path):
    steps = [step | {"failed": True} for step in run("stuck", "abcdefgh")["steps"]]
    assert "recall            1.000" in evaluate(tmp_path / "runs", encoded({"label": "stuck", "steps": steps})).output


@pytest.mark.parametrize(
    ("line", "complaint"),
    [
        (b"{", "expected one JSON object"),
        (encoded(run("failed", "a")), '"label" must be "stuck" or "succeeded"'),
        (encoded({"label": "stuck"}), '"steps" must be a list'),
        (encoded({"label": "stuck", "steps": [*RUNS[1]["steps"], {"tool": "sh"}]}), "(see item 3)"),
    ],
)
def test_a_bad_line_is_refused_with_its_place(tmp_path, line, complaint):
    refused = evaluate(tmp_path / "runs", encoded(RUNS[0]) + b"\n" + line)
    assert refused.exit_code == 1
    assert f"{tmp_path / 'runs'}, line 3: " in refused.output
    assert complaint in refused.output


def test_an_empty_file_is_refused(tmp_path):
    assert "holds no runs" in evaluate(tmp_path / "runs", b"\n").output
