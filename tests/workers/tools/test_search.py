"""The search tools, on a real executor."""

from types import SimpleNamespace

import pytest

from tests.stack import make_repo
from tests.workers.executor.conftest import make_driver  # noqa: F401
from workers.executor.protocol import Refusal
from workers.tool_results import ToolError
from workers.tools import search
from workers.tools.base import Context


@pytest.fixture
def box(make_driver, tmp_path):  # noqa: F811
    driver = make_driver().open(make_repo(tmp_path / "repo", {".gitignore": "lib/\n*.log\n"}))
    workspace = SimpleNamespace(call=lambda op, id, **arguments: driver.send(op, **arguments))
    context = Context(SimpleNamespace(workspace=workspace, task=SimpleNamespace(roles=[])), "call")
    driver.search = lambda pattern, **more: search.search.function(context, pattern, **more).text
    driver.find = lambda glob, **more: search.find_files.function(context, glob, **more).text.split("\n")[:-1]
    return driver


def test_search_sees_what_git_sees_from_any_folder(box):
    box.output("""set -e
        mkdir -p web/lib web/nested/built web/module .attachments
        echo quince | tee web/lib/{tracked,ignored}.js web/{new.js,a.log,gone} web/nested/{a,built/b} web/module/a
        echo quince > .attachments/sent; echo '* -diff' > .gitattributes; ln -s new.js web/link
        git init -q web/nested; echo built > web/nested/.gitignore
        (cd web/module; git init -q; git add a; git commit -qm One)
        git add -f web/lib/tracked.js web/gone web/module; rm web/gone
    """)
    seen = "web/lib/tracked.js:1\nweb/module/a:1\nweb/nested/a:1\nweb/new.js:1\n"
    assert box.search("quince", files_only=True) == f".attachments/sent:1\n{seen}[5 files]"
    assert box.search("quince", files_only=True, path="web") == f"{seen}[4 files]"
    assert box.find("*", path="web/lib") == ["web/lib/ignored.js", "web/lib/tracked.js"]
    for path, file in [("web/a.log",) * 2, ("web/module", "web/module/a"), ("web/nested/built", "web/nested/built/b")]:
        assert box.search("quince", path=path) == f"{file}:1:quince\n[1 match in 1 file]"


def test_search_works_with_a_broken_repository_or_none_and_outside_the_workspace(box):
    box.output("echo quince | tee a b.log /tmp/far; echo broken > .git/index")
    assert box.search("quince").startswith("a:1:quince\n[1 ")
    assert box.search("repositoryformat", path=".git").startswith(".git/config:2:")
    box.output("rm -rf .git")
    assert box.search("quince").startswith("a:1:quince\n[1 ")
    assert box.search("quince", path="/tmp", glob="far").startswith("/tmp/far:1:quince\n[1 ")


def test_a_tracked_folder_that_became_a_link_is_not_followed(box):
    box.output("mkdir src; touch src/a; git add src; rm -r src; echo quince > /tmp/a; ln -s /tmp src")
    assert box.search("quince") == "No matches."


def test_search_reads_files_and_names_as_read_file_does(box):
    box.output(r"""
        printf 'a = 1\r\n' > crlf; printf '\357\273\277a = 2\n' > marked; printf 'caf\351\na = 3\n' > legacy
        printf '\377\376a\0 \0=\0 \0004\0\n\0' > wide; printf '\0\na = 5\n' > binary
        echo 'a = 6' | tee -- '-é :1: *' $'two\nlines'
    """)
    assert box.search(r"^a = \d$") == (
        "-é :1: *:1:a = 6\ncrlf:1:a = 1\nlegacy:2:a = 3\nmarked:1:a = 2\ntwo\nlines:1:a = 6\nwide:1:a = 4\n"
        "[6 matches in 6 files]"
    )


def test_context_case_and_type(box):
    box.output(r"printf '%s\n' 1 HIT 3 hit 5 6 7 hit | tee a.py b.pyi c.js")
    lines = "a.py-1-1 a.py:2:HIT a.py-3-3 a.py:4:hit a.py-5-5 -- a.py-7-7 a.py:8:hit [3"
    assert box.search("hit", glob="a*", context=1, ignore_case=True).split()[:9] == lines.split()
    assert box.search("hit", type="python", files_only=True) == "a.py:2\nb.pyi:2\n[2 files]"


@pytest.mark.parametrize("width", [1, 350])
def test_every_match_is_on_exactly_one_page(box, width):
    box.output(f"seq -f '%0{width}g' 130 | tee a b > c")
    found, offset = [], 1
    while offset:
        *lines, footer = box.search(r"\d", offset=offset, context=1).split("\n")
        found += [line.split(":")[:2] for line in lines if ":" in line]
        assert "of 390 matches in 3 files" in footer
        offset = int(footer.partition("offset=")[2].rstrip("]") or 0)
    assert found == [[name, str(number)] for name in "abc" for number in range(1, 131)]
    with pytest.raises(ToolError, match="offset=390"):
        box.search(r"\d", offset=391)


def test_a_long_line_is_shown_around_its_match(box):
    box.output("""python3 -c 'print("é" * 9000 + "quince" + "x" * 9000)' > bundle.js""")
    assert "équincex" in (found := box.search("quince")) and "[columns 8901 to 9300 of 18006;" in found


def test_a_bad_pattern_says_why(box):
    assert box.search("--help") == "No matches."
    for pattern, words in [("total(", "missing closing parenthesis"), ("a\nb", "one line at a time")]:
        with pytest.raises(Refusal, match=words):
            box.search(pattern)
    with pytest.raises(Refusal, match="No such file"):
        box.search("a", path="missing")


def test_files_are_found_by_glob(box):
    box.output("mkdir -p src/'[id]' many; touch a.py src/{b.py,c.ts,.d.tsx} src/'[id]'/e.ts; cd many; touch $(seq 300)")
    for glob, path, expected in [
        ("*.py", ".", "a.py src/b.py"),
        ("./*.py", ".", "a.py"),
        ("src/*.{ts,tsx}", ".", "src/.d.tsx src/c.ts"),
        ("src/**/*.ts", ".", "src/[id]/e.ts src/c.ts"),
        ("src/*.ts", "src", "src/c.ts"),
        ("/workspace/src/[id]/", ".", "src/[id]/e.ts"),
        ("[bc].*", "src", "src/b.py src/c.ts"),
        ("!*.ts*", "src", "src/b.py"),
        ("*.rs", ".", ""),
    ]:
        assert box.find(glob, path=path) == expected.split(), glob
    assert len({*box.find("many/*"), *box.find("many/*", offset=201)}) == 300
    with pytest.raises(Refusal, match="alternatives"):
        box.find("{a,b}" * 30)
