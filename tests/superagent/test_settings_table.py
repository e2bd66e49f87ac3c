import re

from superagent.environment import Environment
from tests.stack import ROOT
from workers.llm import configuration

ROOMS = ("superagent", "tasks", "watchdog", "workers")
# No user sets these: one marks a command's processes, and one is for tests.
INTERNAL = {"SUPERAGENT_COMMAND", "SUPERAGENT_TEST_SPEED"}


def test_the_table_of_settings_has_each_variable_once_and_none_that_is_not_read():
    source = "\n".join(file.read_text() for room in ROOMS for file in (ROOT / room).rglob("*.py"))
    read = {*map(Environment.variable, Environment.model_fields), *configuration._NAMES}
    read |= set(re.findall(r"\bSUPERAGENT_[A-Z_]*[A-Z]\b", source)) - INTERNAL
    first_cells = re.findall(r"^\| (`.*?) \|", (ROOT / "docs/reference/settings.md").read_text(), re.MULTILINE)
    listed = re.findall(r"`(\w+)`", " ".join(first_cells))
    assert len(listed) == len(set(listed))
    assert read - set(listed) == set()
    # The others are read by libraries.
    assert {name for name in listed if name.startswith("SUPERAGENT_")} <= read
