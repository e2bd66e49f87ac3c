import json
import re

import pytest
from django.conf import settings

from workers.context import prompts
from workers.tools import registry

FIXED = {
    "shell": (["command"], ["timeout", "background"]),
    "read_file": (["path"], ["offset", "limit", "column"]),
    "write_file": (["path", "content"], []),
    "edit_file": (["path"], ["old", "new", "replace_all", "edits"]),
    "search": (["pattern"], ["path", "glob", "type", "context", "ignore_case", "files_only", "offset"]),
    "finish": (["summary"], ["output", "decisions", "unverified", "findings", "commit_message"]),
    "ask": (["question"], []),
    "report": (["text"], []),
    "wait": ([], ["seconds"]),
}


@pytest.mark.parametrize("name", FIXED)
def test_a_tool_takes_its_published_arguments(name):
    parameters = registry.tools()[name].schema.parameters
    required, optional = FIXED[name]
    assert (parameters.get("required", []), list(parameters["properties"])) == (required, required + optional)


def test_the_workers_prompts_name_only_tools_that_exist():
    sources = "".join(file.read_text() for file in (settings.TEMPLATE_DIR / "prompts").glob("worker*.j2"))
    named = set(re.findall(r"`(\w+)`", sources))
    assert named and named <= set(registry.tools())


def test_what_every_call_pays_for_stays_within_its_budget():
    assert len(prompts.system_prompt("", False)) < 3200
    sizes = {name: len(json.dumps(vars(tool.schema))) for name, tool in registry.tools().items()}
    assert sum(sizes[name] for name in FIXED) < 5400 and sum(sizes.values()) < 16_000


def test_a_roles_instructions_come_last_and_stay_text():
    assert prompts.system_prompt("Say <hi> & {{ go }}.", False).endswith("Say <hi> & {{ go }}.")
