import re

from tests.scripted_model import call, in_turn
from tests.stack import make_repo


def find_the_middle(request):
    reference = re.findall(r"artifact:\d+", request.heard)[-1]
    return call("read_reference", reference=reference, find="\n25000\n")


def test_the_middle_of_long_output_can_be_searched_whether_its_command_was_quick_or_slow(stack, tmp_path):
    skill = "---\r\nname: ship\r\ndescription: >\r\n  How to\r\n  release.\r\n---\r\nRun make."
    repo = make_repo(tmp_path, {".agents/skills/ship/SKILL.md": skill})
    quick, slow = call("shell", command="seq 50000"), call("shell", command="sleep 5; seq 60000")

    task = stack.task(in_turn(quick, find_the_middle, slow, find_the_middle), repo=repo)
    stack.reaches(task, "succeeded")
    calls = stack.calls(task)
    assert ".agents/skills/ship/SKILL.md: How to release." in calls[0].heard
    assert "\n25000\n" not in calls[1].heard
    assert all("24999\n25000\n25001" in each.last for each in (calls[2], calls[4]))
