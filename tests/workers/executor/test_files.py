import codecs
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.stack import make_repo
from workers.executor.inside import edits, files
from workers.executor.inside.errors import Failure
from workers.executor.protocol import Refusal


def read(driver, path, offset=1, limit=1000, column=1) -> str:
    return driver.send("read", path=path, offset=offset, limit=limit, column=column, known=[])["text"]


def edited(tmp_path, content: bytes, old, new, **options) -> bytes:
    file = tmp_path / "file"
    file.write_bytes(content)
    file.chmod(0o750)
    files.edit(str(file), [{"old": old, "new": new, **options}], [], confined=False)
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

    assert edits.replace(saved(old), f"<{old}>", f"<{new}!>")[0] == saved(f"{new}!")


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
    assert read(driver, "numbers", offset=10, limit=2) == "[lines 10 to 11 of 5000]\n10\n11\n"


def test_a_line_that_is_cut_says_how_to_read_on(driver):
    line = driver.run("(echo short; seq -s é 12000) > long; tail -c 9 long")["output"]
    page, whole = read(driver, "long").removeprefix("short\n"), ""
    while cut := re.search(r"\[… cut, of 60893 characters; read on with offset=2, column=(\d+) …\]\n", page):
        whole += page[: cut.start()]
        page = read(driver, "long", offset=2, column=int(cut[1])).partition("\n")[2]
    assert whole + page == "é".join(map(str, range(1, 12001))) + "\n" and page.endswith(line)
    with pytest.raises(Refusal, match="has only 5 characters"):
        read(driver, "long", column=6)


def test_a_large_folder_is_listed_in_pages(driver):
    driver.run("mkdir many; cd many; touch $(seq 1001 3000)")
    assert read(driver, "many", offset=1999).endswith("2000 entries:\n[entries 1999 to 2000 of 2000]\n2999\n3000")


def test_replace_all_keeps_each_lines_ending(tmp_path):
    assert edited(tmp_path, b"x x\r\nx\nxxx", "x", "y\n", replace_all=True) == b"y\r\n y\r\n\r\ny\n\ny\ny\ny\n"
    assert edited(tmp_path, b"aaaaa", "aa", "b", replace_all=True) == b"bba"


def test_several_edits_are_made_in_order_or_not_at_all(driver):
    driver.run("printf 'a\\nb\\nb\\n' > file")
    changes = [{"old": "a", "new": "b"}, {"old": "b", "new": "c"}]
    with pytest.raises(Refusal, match="Edit 2 of 2 failed, so none was made: `old` occurs 3 times"):
        driver.send("edit", path="file", changes=changes, known=[])
    assert read(driver, "file") == "a\nb\nb\n"
    changes[1]["replace_all"] = True
    assert "4 places, at lines 1, 1, 2, 3" in driver.send("edit", path="file", changes=changes, known=[])["text"]
    assert read(driver, "file") == "c\nc\nc\n"


def test_a_full_disk_leaves_a_file_as_it_was(driver):
    driver.run("echo kept > /dev/shm/file; cat /dev/zero > /dev/shm/filler")
    with pytest.raises(Refusal, match="No space left"):
        driver.send("write", path="/dev/shm/file", content="new\n" * 50_000, known=[])
    assert read(driver, "/dev/shm/file") == "kept\n"


def test_python_sees_an_edit_of_the_same_size_in_the_same_second(driver):
    run = "touch -d @0 mod.py; env -u PYTHONDONTWRITEBYTECODE python3 -c 'import mod'"
    assert driver.output(f"echo 'print(1)' > mod.py; {run}") == "1"
    driver.send("edit", path="mod.py", changes=[{"old": "1", "new": "2"}], known=[])
    assert driver.output(run) == "2"
    driver.send("write", path="mod.py", content="print(3)\n", known=[])
    assert driver.output(run) == "3"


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
        read(driver, "file")
    assert refusal.value.code == code


@pytest.mark.parametrize("sandboxed", [True, False])
def test_the_file_tools_do_not_follow_a_symlink_to_the_host(make_driver, tmp_path, sandboxed):
    private = tmp_path / "private"
    private.write_text("tangerine")
    driver = make_driver(sandboxed=sandboxed).open()
    driver.output(f"ln -s {private} link")
    for op, arguments in [
        ("read", {"offset": 1, "limit": 9, "column": 1, "known": []}),
        ("edit", {"changes": [{"old": "t", "new": "x"}], "known": []}),
        ("find", {"pattern": "t", "glob": "", "type": "", "ignore_case": False}),
    ]:
        with pytest.raises(Refusal):
            driver.send(op, path="link", **arguments)
    if sandboxed:
        driver.send("write", path="link", content="x", known=[])  # It lands in the sandbox's own /tmp.
    assert private.read_text() == "tangerine"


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
    files.write(str(tmp_path / "file"), content, [], confined=False)
    assert (tmp_path / "file").read_bytes() == expected


def test_a_rewrite_that_would_mix_two_encodings_changes_nothing(tmp_path):
    (tmp_path / "file").write_bytes(b"caf\xe9\n")
    with pytest.raises(Failure, match="not UTF-8"):
        files.write(str(tmp_path / "file"), "caf\ufffd\nthé\n", [], confined=False)
    assert (tmp_path / "file").read_bytes() == b"caf\xe9\n"


def test_the_file_tools_know_what_git_tracks_and_run_nothing_of_its_config(make_driver, tmp_path):
    # With no sandbox, so that a trap which did fire would show.
    driver = make_driver(sandboxed=False).open(make_repo(tmp_path / "repo", {".gitignore": "lib/\n"}))
    assert driver.send("write", path="lib/a:1.js", content="quince", known=[])["ignored"] == ["lib/a:1.js"]
    driver.output(f"echo quince > lib/b.js; git add -f lib/a*; git config core.fsmonitor 'touch {tmp_path}/sprung'")
    assert "ignored" not in driver.send("edit", path="lib/a:1.js", changes=[{"old": "e", "new": "es"}], known=[])
    found = driver.send("find", pattern="quince", path=".", glob="", type="", ignore_case=False)
    assert found["files"] == [["lib/a:1.js", 1]]
    assert not (tmp_path / "sprung").exists()
