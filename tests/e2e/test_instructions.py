"""AGENTS.md and CLAUDE.md reach the model when they apply, once each."""

from tests.scripted_model import call, in_turn, together
from tests.stack import git, make_repo


def test_each_folders_instructions_come_once_after_a_file_there_is_first_touched(stack, tmp_path):
    files = {
        "CLAUDE.md": "rule-root",
        "AGENTS.md": "@CLAUDE.md\n",
        ".gitignore": "vendor/\n",
        "other/AGENTS.md": "rule-no",
    }
    files |= {"web/AGENTS.md": "rule-web", "web/ui/CLAUDE.md": "rule-ui", "web/ui/a": "a a", "web/ui/b": "b"}
    repo = make_repo(tmp_path, files | {"api/AGENTS.md": "rule-api", "api/CLAUDE.md": "rule-claude"})
    (repo / "web/CLAUDE.md").symlink_to("AGENTS.md")
    git(repo, "add", ".")
    git(repo, "commit", "-m", "Link")
    edits = [{"old": "a", "new": "c", "replace_all": True}, {"old": "c c", "new": ""}]
    script = in_turn(
        together(call("read_file", path="web/ui/a"), call("read_file", path="web/ui/b")),
        call("wait", seconds=0),
        call("edit_file", path="web/ui/a", edits=edits),
        together(call("write_file", path="api/new/file", content=""), call("edit_file", path="web/ui/b", old="b")),
        call("shell", command="mkdir vendor; echo rule-no | tee vendor/AGENTS.md > vendor/a.md"),
        call("search", pattern="nothing"),
        call("write_file", path="vendor/a.md", content=""),
    )
    task = stack.reaches(stack.task(script, repo=repo), "succeeded")
    first, second, *_, last = stack.calls(task)
    assert "rule-root" in first.heard and "rule-web" not in first.heard and "web/AGENTS.md" in first.heard
    assert [each["content"] for each in second.messages[-3:-1]] == ["a a", "b"]
    assert second.last.index("rule-web") < second.last.index("rule-ui")
    counts = [last.heard.count(f"rule-{name}") for name in ("root", "web", "ui", "api", "claude", "no")]
    assert counts == [1, 1, 1, 1, 1, 0] and "@CLAUDE.md" not in last.heard
    assert git(repo, "show", f"{task['branch']}:web/ui/a") == "" and "Give both old and new" in last.heard
