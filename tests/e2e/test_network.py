"""Each host that is asked for here is refused by its name, before any look-up."""

from tests.scripted_model import call, finish, in_turn
from tests.stack import make_repo


def test_a_refused_host_is_told_to_the_model_and_shown_on_the_task(stack):
    def script(request):
        if not request.turns:
            # The second takes long, so its result comes by the executor's report.
            return call("shell", command="curl -s https://quick.test")
        if request.turns == 1:
            return call("shell", command="sleep 5; curl -s https://slow.test")
        return finish() if "refused slow.test" in request.heard else call("wait")

    stack.apply(roles=[{"name": "installer", "network": "packages"}])
    task = stack.reaches(stack.task(script, role="installer"), "succeeded")
    assert "add quick.test:443 to the Project's `hosts`" in stack.calls(task)[1].results
    assert [each["host"] for each in task["refused_hosts"]] == ["quick.test:443", "slow.test:443"]
    assert "Role installer `network: true`" in task["refused_hosts"][1]["remedy"]
    assert "Refused: quick.test:443" in stack.cli("task", "show", task["id"]).stdout


def test_setup_on_a_tasks_files_does_not_reach_the_internet(stack, tmp_path):
    def script(request):
        if not request.turns:
            return call("write_file", path="setup.sh", content="curl -s https://shop.test")
        return finish() if request.turns == 1 else call("ask", question="May I have that host?")

    repo = make_repo(tmp_path / "repo", {"setup.sh": "true"})
    task = stack.reaches(stack.task(script, repo=repo, setup="sh setup.sh", checks=["true"]), "waiting_input")
    assert "On changed files, `setup` reaches only" in stack.calls(task)[-1].results
    assert task["refused_hosts"][0]["host"] == "shop.test:443"


def test_the_default_role_is_told_which_setting_opens_a_registry(stack):
    task = stack.reaches(stack.task(in_turn(call("shell", command="curl -s https://pypi.org"))), "succeeded")
    assert "The Role coder has no network: `network: packages`" in stack.calls(task)[-1].results
