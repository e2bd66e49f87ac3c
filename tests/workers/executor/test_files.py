import codecs

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.stack import make_repo
from workers.executor.inside import edits, files
from workers.executor.inside.errors import Failure
from workers.executor.protocol import Refusal


def edited(tmp_path, content: bytes, old, new) -> bytes:
    file = tmp_path / "file"
    file.write_bytes(content)
    file.chmod(0o750)
    files.edit(str(file), old, new, confined=False)
    assert file.stat().st_mode & 0o777 == 0o750
    return file.read_bytes()


@pytest.mark.parametrize(
    ("content", "old", "new", "expected"),
    [
        (b"a\r\nb\r\nc\r\n", "a\nb\n", "a\nx\ny\n", b"a\r\nx\r\ny\r\nc\r\n"),
        (b"a\r\nb", "b", "b\nc", b"a\r\nb\r\nc"),
        (b"a\r\nb\nc\r\n", "a\nb\nc", "a\nB\nc", b"a\r\nB\nc\r\n"),
        (b"a\r\nb\r\n", "\nb", "\nc", b"a\r\nc\r\n"),
        (codecs.BOM_UTF8 + b"a = 1\n", "a = 1", "\u00e9 = 2", codecs.BOM_UTF8 + b"\xc3\xa9 = 2\n"),
        ("\ufeffa\r\nb".encode("utf-16-be"), "a\nb", "a\nc", "\ufeffa\r\nc".encode("utf-16-be")),
        (b"# caf\xe9\nx = 1\n", "x = 1", "x = 2", b"# caf\xe9\nx = 2\n"),
        (b"caf\xe9 = 1\n", "caf\ufffd = 1", "caf\ufffd = 2", b"caf\xe9 = 2\n"),
        (b"caf\xe9 = 1\n", "caf\u00e9 = 1", "caf\u00e9 = 2", b"caf\xe9 = 2\n"),
        ("# 总计\nx = 1".encode("gbk"), "x = 1", "x = 2", "# 总计\nx = 2".encode("gbk")),
    ],
)
def test_an_edit_matches_and_changes_no_other_byte(tmp_path, content, old, new, expected):
    assert edited(tmp_path, content, old, new) == expected


@settings(derandomize=True, deadline=None, database=None)
@given(*[st.text("ab\n[\\é", max_size=8)] * 4, st.sampled_from(["\n", "\r\n"]))
def test_an_edit_is_a_replacement_in_the_files_own_line_endings(before, old, new, after, ending):
    def saved(middle):
        return f"start\n{before}<{middle}>{after}".replace("\n", ending)

    assert edits.replace_once(saved(old), f"<{old}>", f"<{new}!>")[0] == saved(f"{new}!")


@pytest.mark.parametrize(
    ("content", "old", "new", "words"),
    [
        (b"x = 1\ny = 2\nx = 1\n", "x = 1", "x = 3", r"occurs 2 times \(lines 1, 3\)"),
        (b"aaa", "aa", "b", "occurs 2 times"),
        (b"def f():\n    return total(a)\n", "return totl(a)", "", r"at line 2, is:\n    return total\(a\)"),
        (b"caf\xe9 = 1\n", "1", "'\u00e9'", "not UTF-8"),
        (b"\0\1", "a", "b", "binary"),
        (b"a", "", "b", "is empty"),
    ],
)
def test_an_edit_that_cannot_be_made_says_why_and_changes_nothing(tmp_path, content, old, new, words):
    with pytest.raises(Failure, match=words):
        edited(tmp_path, content, old, new)
    assert (tmp_path / "file").read_bytes() == content


def test_a_long_file_is_read_in_pages_that_say_where_they_are(driver):
    driver.run("seq 5000 > numbers")
    assert driver.send("read", path="numbers", offset=10, limit=2)["text"] == "[lines 10 to 11 of 5000]\n10\n11\n"


@pytest.mark.parametrize(
    ("prepare", "code", "words"),
    [
        ("true", "input", "No such file"),
        ("mkfifo file", "input", "not a regular file"),
        ("ln -s /dev/zero file", "input", "not a regular file"),
        ("truncate -s 11M file", "input", "limit is 10,000,000"),
        ("touch file; chmod 000 file", "permission", "denied"),
    ],
)
def test_a_file_that_cannot_be_read_gives_the_class_of_the_error(driver, prepare, code, words):
    driver.output(prepare)
    with pytest.raises(Refusal, match=words) as refusal:
        driver.send("read", path="file", offset=1, limit=10)
    assert refusal.value.code == code


@pytest.mark.parametrize("sandboxed", [True, False])
def test_the_file_tools_do_not_follow_a_symlink_to_the_host(make_driver, tmp_path, sandboxed):
    private = tmp_path / "private"
    private.write_text("tangerine")
    driver = make_driver(sandboxed=sandboxed).open()
    driver.output(f"ln -s {private} link")
    for op, arguments in [
        ("read", {"offset": 1, "limit": 9}),
        ("edit", {"old": "t", "new": "x"}),
        ("search", {"pattern": "t"}),
    ]:
        with pytest.raises(Refusal):
            driver.send(op, path="link", **arguments)
    if sandboxed:
        driver.send("write", path="link", content="x")  # It lands in the sandbox's own /tmp.
    assert private.read_text() == "tangerine"


def test_search_passes_over_what_is_ignored_unless_asked(driver):
    driver.output("mkdir src vendor; echo vendor > .gitignore; echo 'total = 42' | tee 'src/é a.py' vendor/b.py")
    assert driver.send("search", pattern=r"total = \d+", path=".")["text"] == "src/é a.py:1:total = 42"
    assert driver.send("search", pattern="42", path="vendor")["text"] == "vendor/b.py:1:total = 42"
    assert driver.send("search", pattern="--help", path=".")["text"] == "No matches."
    with pytest.raises(Refusal, match="missing closing parenthesis"):
        driver.send("search", pattern="total(", path=".")


@pytest.mark.parametrize(
    ("had", "content", "expected"),
    [
        (codecs.BOM_UTF8 + b"a\r\nb\r\n", "a\nc\nd\n", codecs.BOM_UTF8 + b"a\r\nc\r\nd\r\n"),
        (codecs.BOM_UTF8 + b"a\r\n", "\ufeffb\r\nc\n", codecs.BOM_UTF8 + b"b\r\nc\r\n"),
        (b"a\r\nb\nc\r\nd\n", "a\nB\nC\nd\n", b"a\r\nB\r\nC\r\nd\n"),
        (b"a\r\nb\nc\r\n", "a\nB\nc\n", b"a\r\nB\nc\r\n"),
        ("\ufeffa\r\n".encode("utf-16-le"), "é\n", "\ufeffé\r\n".encode("utf-16-le")),
        ("\ufeffa\n".encode("utf-32-le"), "b\n", "\ufeffb\n".encode("utf-32-le")),
        (b"# caf\xe9\nth\xe9 = 1\n", "# caf\ufffd\nth\ufffd = 2\nx\n", b"# caf\xe9\nth\xe9 = 2\nx\n"),
        (b"a\n", "a\r\n", b"a\r\n"),
        (b"\0\r\n", "é\n", "é\n".encode()),
        (b"\xff\xfea", "b\n", b"b\n"),
    ],
)
def test_a_rewritten_file_keeps_what_the_model_cannot_see(tmp_path, had, content, expected):
    (tmp_path / "file").write_bytes(had)
    files.write(str(tmp_path / "file"), content, confined=False)
    assert (tmp_path / "file").read_bytes() == expected


def test_a_rewrite_that_would_mix_two_encodings_changes_nothing(tmp_path):
    (tmp_path / "file").write_bytes(b"caf\xe9\n")
    with pytest.raises(Failure, match="not UTF-8"):
        files.write(str(tmp_path / "file"), "caf\ufffd\nthé\n", confined=False)
    assert (tmp_path / "file").read_bytes() == b"caf\xe9\n"


def test_the_file_tools_know_what_git_tracks_and_run_nothing_of_its_config(make_driver, tmp_path):
    # With no sandbox, so that a trap which did fire would show.
    driver = make_driver(sandboxed=False).open(make_repo(tmp_path / "repo", {".gitignore": "lib/\n"}))
    assert driver.send("write", path="lib/a:1.js", content="quince")["ignored"] == ["lib/a:1.js"]
    driver.output(f"echo quince > lib/b.js; git add -f lib/a*; git config core.fsmonitor 'touch {tmp_path}/sprung'")
    assert "ignored" not in driver.send("edit", path="lib/a:1.js", old="e", new="es")
    assert driver.send("search", pattern="quince", path=".") == {
        "text": "lib/a:1.js:1:quinces",
        "paths": ["lib/a:1.js"],
    }
    assert not (tmp_path / "sprung").exists()
