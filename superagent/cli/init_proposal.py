"""Builds the Project and forge channel that `init` proposes, reusing any that are already configured."""

import itertools
import re
from collections.abc import Iterable

from superagent.cli.client import Json
from superagent.cli.toolchain.detection import Commands

POLL_SECONDS = 60


def propose(forge: Json, commands: Commands, configured: Json) -> Json:
    """Build a document for `apply`, without the token. Existing entries for this repository keep their settings."""
    project = _project(forge, commands, configured["projects"])
    channel = existing_channel(forge, configured)
    if channel:
        entry = {name: channel[name] for name in ("name", "kind", "project", "api_url", "repos", "poll")}
        entry |= {} if channel["enabled"] else {"enabled": True}
    else:
        name = _unused_name([forge["kind"], f"{forge['kind']}-{project['name']}"], configured["channels"])
        entry = {"name": name, "kind": forge["kind"], "project": project["name"], "api_url": forge["api_url"]}
        entry |= {"repos": [forge["repo"]], "poll": POLL_SECONDS}
    return {"projects": [project], "channels": [entry]}


def existing_channel(forge: Json, configured: Json) -> Json | None:
    """Find the channel that already covers this repository. A second one would receive every Event again."""
    for channel in configured["channels"]:
        is_there = channel["kind"] == forge["kind"] and channel.get("api_url", "").rstrip("/") == forge["api_url"]
        if is_there and forge["repo"].lower() in (repo.lower() for repo in channel["repos"]):
            return channel
    return None


def _project(forge: Json, commands: Commands, projects: list[Json]) -> Json:
    for project in projects:
        if project["repo"].lower().removesuffix(".git") == forge["git_url"].lower().removesuffix(".git"):
            return {name: project[name] for name in ("name", "repo", "setup", "checks")}
    name = _unused_name([forge["repo"].partition("/")[2], forge["repo"]], projects)
    return {"name": name, "repo": forge["git_url"], "setup": " && ".join(commands.setup), "checks": commands.checks}


def _unused_name(candidates: Iterable[str], rows: list[Json]) -> str:
    taken = {row["name"].lower() for row in rows}
    names = [re.sub(r"[^\w-]+", "-", candidate).strip("-")[:60].lower() for candidate in candidates]
    numbered = (f"{names[-1]}-{number}" for number in itertools.count(2))
    return next(name for name in itertools.chain(names, numbered) if name and name not in taken)
