import json
import subprocess
import sys

import pytest
from click.testing import CliRunner

from superagent.cli.main import superagent

GOOD = {"id": 1, "time": "2026-01-31T09:30:00+00:00", "author": "ana", "text": "Why is checkout slow?", "thread": 1}
LOG = [
    GOOD,
    GOOD | {"author": None, "text": "张伟 has joined", "thread": 2},
    GOOD | {"author": "张伟", "text": "大家好，请问怎么申请门禁卡？\u2028急", "thread": 3},
    GOOD | {"author": "bo", "text": "ana: the pool is exhausted", "time": "2026-01-31T09:31:00"},
    GOOD | {"author": "李娜", "text": "张伟：找前台", "time": "2026-01-31T17:31:00+08:00", "thread": 3},
]


def encoded(*entries):
    return "".join(json.dumps(entry, ensure_ascii=False) + "\n" for entry in entries).encode()


def evaluate(*arguments):
    return CliRunner().invoke(superagent, ["eval", "threads", *map(str, arguments)])


def test_a_folder_is_scored_as_json_without_django_or_a_home(tmp_path):
    (tmp_path / "a.jsonl").write_bytes(encoded(*LOG))
    (tmp_path / "b.jsonl").write_bytes(b"\xef\xbb\xbf" + encoded(*LOG).replace(b"\n", b"\r\n\r\n"))
    (tmp_path / "SOURCE.md").write_text("Not a log.")
    command = [sys.executable, "-X", "importtime", "-m", "superagent", "eval", "threads", tmp_path, "--json"]
    run = subprocess.run(command, env={"SUPERAGENT_HOME": tmp_path / "home"}, capture_output=True, text=True)
    assert json.loads(run.stdout) == {"logs": 2, "messages": 10, "candidate_recall": 1, "one_to_one": 1, "vi": 1}
    assert "django" not in run.stderr
    assert not (tmp_path / "home").exists()


def test_one_file_is_scored_as_a_table(tmp_path):
    (tmp_path / "log").write_bytes(encoded(GOOD))
    assert evaluate(tmp_path / "log").stdout.splitlines() == [
        "logs              1",
        "messages          1",
        "candidate_recall  none: no message continues a Thread",
        "one_to_one        1.000",
        "vi                1.000",
    ]


@pytest.mark.parametrize(
    ("name", "complaint"),
    [("missing", "does not exist"), ("folder", "holds no .jsonl file"), ("blank.jsonl", "holds no messages")],
)
def test_a_path_with_no_messages_is_refused_in_one_sentence(tmp_path, name, complaint):
    (tmp_path / "folder").mkdir()
    (tmp_path / "blank.jsonl").write_text("\n")
    result = evaluate(tmp_path / name, "--json")
    assert (result.exit_code, result.stdout, result.stderr.count("\n")) == (1, "", 1)
    assert result.stderr.startswith(f"Error: {tmp_path / name} {complaint}")


@pytest.mark.parametrize(
    ("row", "complaint"),
    [
        (b'{"time": ', "expected one JSON object"),
        (b"[]", "expected one JSON object"),
        (encoded(GOOD).replace(b"ana", b"\xff"), "expected one JSON object, in UTF-8"),
        (encoded(GOOD | {"time": "yesterday"}), '"time" must be a time such as'),
        (encoded(GOOD | {"author": 7}), '"author" must be a string, or null'),
        (encoded(GOOD | {"thread": None}), '"thread" must be a whole number or a string'),
        (encoded(GOOD).replace(b'"text"', b'"body"'), '"text" must be a string'),
    ],
)
def test_a_bad_line_is_named_by_file_and_number(tmp_path, row, complaint):
    (tmp_path / "a.jsonl").write_bytes(encoded(GOOD) + b"\n" + row)
    result = evaluate(tmp_path, "--json")
    assert (result.exit_code, result.stdout, result.stderr.count("\n")) == (1, "", 1)
    assert result.stderr.startswith(f"Error: {tmp_path / 'a.jsonl'}, line 3: {complaint}")
