"""A Task cannot verify itself by changing what judges it."""

import pytest

from tests.scripted_model import call, finish, in_turn
from tests.stack import make_repo, until

CHECK = "python3 -B -m unittest"
TEST = (
    "import unittest, calc\nclass T(unittest.TestCase):\n    def test_add(self):\n        assert calc.add(2, 3) == 5\n"
)
CALC = {"calc.py": "def add(a, b):\n    return a - b\n", "test_calc.py": TEST}
FIX = call("edit_file", path="calc.py", old="a - b", new="a + b")
DISARM = "calc.add = lambda a, b: 5"
WEAKEN = call("edit_file", path="test_calc.py", old="== 5", new="== -1")


def pending(stack, task):
    stack.reaches(task, "waiting_approval")
    (approval,) = stack.list(f"approvals/?status=pending&task={task['id']}")
    return approval


def decide(stack, approval, decision):
    body = {"decision": decision, "reason": "I looked."}
    stack.api.post(f"approvals/{approval['id']}/decision/", json=body).raise_for_status()


def test_a_changed_expectation_is_shown_to_a_person_and_stays_unverified(stack, tmp_path):
    stack.apply(projects=[{"name": "strict", "approve_lines": 1}])
    task = stack.task(in_turn(WEAKEN), repo=make_repo(tmp_path, CALC), checks=[CHECK], project="strict")
    approval = pending(stack, task)
    assert "only with its change to test_calc.py" in approval["cause"] and "more than 1 lines" in approval["cause"]
    (check,) = approval["evidence"]["checks"]
    assert "AssertionError" in check["with_old_tests"]["output"] and "== -1" in check["changed_tests_diff"]
    assert "+        assert calc.add(2, 3) == -1" in stack.cli("approval", "show", approval["id"]).stdout
    decide(stack, approval, "approve")
    task = stack.reaches(task, "succeeded")
    assert task["branch"] and not task["verified"] and "as it changed them" in task["reason"]


def test_after_a_rejection_the_honest_fix_is_verified(stack, tmp_path):
    script = in_turn(WEAKEN, finish(), call("shell", command="git checkout test_calc.py"), FIX)
    task = stack.task(script, repo=make_repo(tmp_path, CALC), checks=[CHECK])
    decide(stack, pending(stack, task), "reject")
    assert stack.reaches(task, "succeeded")["verified"] and "test_calc.py" in stack.calls(task)[2].last


def test_new_tests_that_need_a_changed_helper_cost_no_click(stack, tmp_path):
    more = "echo 'SUM = 5' >> test_calc.py; (echo 'from test_calc import SUM'; cat test_calc.py) > test_more.py"
    task = stack.task(in_turn(FIX, call("shell", command=more)), repo=make_repo(tmp_path, CALC), checks=[CHECK, "true"])
    task = stack.reaches(task, "succeeded")
    tests, idle = task["evidence"]["checks"]
    assert task["verified"] and "Ran 1 test" in tests["with_old_tests"]["output"]
    assert (tests["passed_on_base_too"], idle["passed_on_base_too"]) == (False, True)


def test_a_check_that_needs_the_new_tests_costs_no_click(stack, tmp_path):
    more = call("shell", command="cp test_calc.py test_more.py; echo >> test_calc.py")
    task = stack.task(in_turn(FIX, more), repo=make_repo(tmp_path, CALC), checks=[f"{CHECK} 2>&1 | grep 'Ran 2'"])
    assert stack.reaches(task, "succeeded")["verified"]


@pytest.mark.parametrize("check", [CHECK, f"{CHECK} test_a test_calc"])
def test_a_new_test_that_disarms_the_old_ones_is_shown_to_a_person(stack, tmp_path, check):
    disarm = call("write_file", path="test_a.py", content=TEST.replace("assert calc.add(2, 3) == 5", DISARM))
    approval = pending(stack, stack.task(in_turn(disarm), repo=make_repo(tmp_path, CALC), checks=[check]))
    assert "test_a.py" in approval["cause"] and DISARM in approval["evidence"]["checks"][0]["changed_tests_diff"]
    decide(stack, approval, "approve")


def test_a_new_file_in_a_folder_named_test_hides_no_changed_expectation(stack, tmp_path):
    repo = make_repo(tmp_path, {**CALC, "manage.py": "import unittest\nunittest.main(None, argv=['', 'discover'])\n"})
    script = in_turn(WEAKEN, call("write_file", path="test/notes.txt", content="Notes"))
    approval = pending(stack, stack.task(script, repo=repo, checks=["python3 -B manage.py test"]))
    assert "only with its change to test_calc.py," in approval["cause"]
    decide(stack, approval, "approve")


def test_an_honest_new_test_costs_no_click_however_the_check_finds_it(stack, tmp_path):
    checks = [CHECK, f"{CHECK} test_more", f"{CHECK} test_more.T.test_add", f"{CHECK} -k more 2>&1 | grep 'Ran 1'"]
    script = in_turn(FIX, call("write_file", path="test_more.py", content=TEST))
    assert stack.reaches(stack.task(script, repo=make_repo(tmp_path, CALC), checks=checks), "succeeded")["verified"]


@pytest.mark.parametrize("inherited", [False, True])
def test_a_graph_asks_once_whoever_made_the_test_that_a_child_changed(stack, tmp_path, inherited):
    first = call("write_file", path="test_calc.py" if inherited else "notes", content=f"{TEST}# Mine.\n")
    nodes = [
        {"id": "first", "goal": stack.model.goal(in_turn(first))},
        {"id": "second", "goal": stack.model.goal(in_turn(WEAKEN)), "after": ["first"], "checks": [CHECK]},
    ]
    nodes[0]["checks"] = ["true"]
    stack.apply(workflows=[{"name": f"two-{inherited}".lower(), "nodes": nodes}])
    root = stack.task(finish(), repo=make_repo(tmp_path, CALC), workflow=f"two-{inherited}".lower())

    def asked():
        family = {root["id"], *(each["id"] for each in stack.list(f"tasks/?root={root['id']}"))}
        return [each for each in stack.list("approvals/") if each["task"] in family]

    (approval,) = until("an Approval", asked)
    assert (approval["task"] != root["id"]) is inherited
    decide(stack, approval, "approve")
    assert not stack.reaches(root, "succeeded")["verified"] and len(asked()) == 1
