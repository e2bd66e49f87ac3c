"""Runs the caller's Python and Node to find their real locations."""

import json
import os
import re
import subprocess
from dataclasses import dataclass
from pathlib import Path

# This must work on any Python version. It runs in the caller's repository, and must not import a json.py from there.
_PROBE_SCRIPT = """
import sys
sys.path[:] = [entry for entry in sys.path if entry]
import json, os, site
imports = list(sys.path)
for name, module in list(sys.modules.items()):
    if name.startswith("__editable__"):
        for package, place in getattr(module, "MAPPING", {}).items():
            imports.append(os.path.join(place, *[".."] * len(package.split("."))))
for finder in sys.meta_path:
    for place in getattr(finder, "_redirections", {}).values():
        imports.append(os.path.dirname(place[:-len("/__init__.py")] if place.endswith("/__init__.py") else place))
user = site.ENABLE_USER_SITE and os.path.isdir(site.USER_SITE)
print("\\n" + json.dumps({
    "executable": sys.executable,
    "prefixes": [sys.prefix, getattr(sys, "base_prefix", sys.prefix)],
    "imports": [os.path.abspath(entry) for entry in imports],
    "user_site": site.USER_SITE if user else "",
    "user_base": site.USER_BASE if user else "",
}))
"""


@dataclass(frozen=True)
class Python:
    executable: str
    prefixes: list[str]
    imports: list[str]
    user_site: str
    user_base: str


def python(program: str, folder: Path) -> Python | None:
    try:
        return Python(**json.loads(last_line([program, "-B", "-c", _PROBE_SCRIPT], folder)))
    except (ValueError, TypeError):
        return None


def node(program: str, folder: Path) -> Path | None:
    answer = last_line([program, "-p", "process.execPath"], folder)
    return Path(answer) if answer.startswith("/") else None


def of_script(program: Path) -> Path | None:
    """Return the interpreter that a script's first line names by its path."""
    try:
        with program.open("rb") as file:
            found = re.match(rb"#! *(/\S+)", file.readline(4096))
    except OSError:
        return None
    return Path(os.fsdecode(found[1])) if found else None


def last_line(command: list[str], folder: Path) -> str:
    """Run in `folder`, by which version managers choose a version. A failure only means that there is none."""
    try:
        done = subprocess.run(command, cwd=folder, stdin=subprocess.DEVNULL, capture_output=True, timeout=20)
    except (OSError, subprocess.TimeoutExpired):
        return ""
    return "" if done.returncode else os.fsdecode(done.stdout).strip().rpartition("\n")[2]
