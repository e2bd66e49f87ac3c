"""The Roles of a new install, each with only the tools that its work needs."""

from typing import Any

from tasks.models import DEFAULT_ROLE
from tasks.text.templates import render_macro

REVIEWER = "reviewer"
_ALLOW = "allow"


def roles() -> dict[str, dict[str, Any]]:
    def role(name: str, purpose: str, capability: str, *tools: str) -> dict[str, Any]:
        instructions = render_macro("prompts/roles.j2", name)
        allowed = dict.fromkeys(["read", *tools], _ALLOW)
        return {"purpose": purpose, "capability": capability, "instructions": instructions, "tools": allowed}

    return {
        DEFAULT_ROLE: {"purpose": "Changes code and proves the change.", "installs": True},
        "researcher": role(
            "researcher", "Finds and weighs sources; changes nothing.", "research", "fetch", "web_search"
        ),
        "writer": role("writer", "Writes prose into files; cannot publish.", "research", "write_file", "edit_file"),
        REVIEWER: role(REVIEWER, "Judges others' work; cannot edit.", "code"),
    }
