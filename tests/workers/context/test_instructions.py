import pytest

from tasks.steps import BriefStep, Call, FoldStep, ReplyStep, ResultStep, RollBackStep
from tests.stack import git, make_repo
from workers.context import instructions
from workers.context.transcript import Transcript
from workers.git.repositories import Repository


def reading(id):
    data = {"instructions": [["web/AGENTS.md", "Use tabs. " * 100]]}
    return [ReplyStep(calls=[Call(id, "read_file", {})]), ResultStep(id, "read_file", text="a", data=data)]


@pytest.mark.parametrize("loss", [FoldStep(through=3), FoldStep(through=3, summary="Read."), RollBackStep(step=1)])
def test_instructions_that_left_the_window_come_again(loss):
    transcript = Transcript([BriefStep("Goal"), *reading("a"), *reading("b"), loss])
    assert not transcript.instructions
    transcript.extend(reading("c"))
    assert sum("Use tabs. " * 100 in item.message.text for item in transcript.items) == 1


@pytest.mark.parametrize(
    ("link", "expected"),
    [
        ("AGENTS.md", ["AGENTS.md"]),
        ("missing", ["AGENTS.md"]),
        ("docs", ["AGENTS.md"]),
        ("docs/a", ["AGENTS.md", "CLAUDE.md"]),
    ],
)
def test_a_link_at_the_root_is_followed_and_gives_no_double(tmp_path, link, expected):
    repo = make_repo(tmp_path, {"AGENTS.md": "One.", "docs/a": "Two."})
    (repo / "CLAUDE.md").symlink_to(link)
    git(repo, "add", ".")
    git(repo, "commit", "-m", "Link")
    assert list(instructions.at_root(Repository(repo), "HEAD")) == expected
