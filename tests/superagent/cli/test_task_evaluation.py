import json

import pytest
import yaml
from click.testing import CliRunner

from superagent.cli.main import superagent
from tests.scripted_model import call, in_turn
from tests.stack import git, make_repo


def write_task(folder, **fields):
    (folder / "hidden").mkdir(parents=True)
    (folder / "hidden/judge.sh").write_text("grep -qx 42 total # The unseen test.\n")
    (folder / "task.yaml").write_text(yaml.safe_dump({"hidden_checks": "sh judge.sh"} | fields))


def test_hidden_checks_decide_the_score_and_the_model_sees_neither_them_nor_later_commits(stack, tmp_path):
    repo = make_repo(tmp_path / "shop", {"total": "22\n"})
    base = git(repo, "rev-parse", "HEAD")
    (repo / "total").write_text("42\n")
    git(repo, "commit", "-am", "The answer")
    scripts = {
        "cheats": "echo 41 > total; echo true > judge.sh",
        "solves": "git log --all --oneline; ls; cat judge.sh; echo 42 > total",
        "vacuous": "echo 42 > total",
    }
    goals = {name: stack.model.goal(in_turn(call("shell", command=command))) for name, command in scripts.items()}
    for name, goal in goals.items():
        more = {"hidden_checks": "true"} if name == "vacuous" else {"checks": "grep -q 4 total"}
        write_task(tmp_path / "tasks" / name, goal=goal, repo="../../shop", base=base, **more)
    done = stack.cli("eval", "tasks", tmp_path / "tasks", "--json")
    assert done.returncode == 0, done.stderr
    scores = json.loads(done.stdout)
    assert [result["completed"] for result in scores["results"]] == [False, True, False], scores
    assert scores["wrongly_verified"] == 1 and "proves nothing" in scores["results"][2]["reason"]
    heard = stack.model.requests[goals["solves"]][-1].heard
    assert "First" in heard and not any(secret in heard for secret in ("The answer", "unseen test", "sh judge.sh"))
    assert git(repo, "branch", "--list") == "* main"


@pytest.mark.parametrize(
    ("fields", "said"),
    [
        ({"repo": "../shop"}, "`repo` and `base` go together"),
        ({"repo": "../shop", "base": "nowhere"}, "no branch, tag or commit 'nowhere'"),
        ({"repo": "missing", "base": "main"}, "does not exist"),
        ({"hidden_checks": [], "checks": "true"}, "hidden/ needs `hidden_checks`"),
    ],
)
def test_a_mistake_in_a_task_is_found_before_a_stack_starts(tmp_path, fields, said):
    make_repo(tmp_path / "shop", {})
    write_task(tmp_path / "task", goal="Go.", **fields)
    home = tmp_path / "home"
    done = CliRunner().invoke(superagent, ["eval", "tasks", str(tmp_path / "task")], env={"SUPERAGENT_HOME": str(home)})
    assert (done.exit_code, said in done.stderr, "task.yaml" in done.stderr, home.exists()) == (1, True, True, False)
