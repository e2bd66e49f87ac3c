"""The work of `superagent eval tasks`: reads a folder of tasks, runs each, and sums up the results."""

import shutil
import statistics
import subprocess
import threading
import uuid
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from superagent import yaml_files
from superagent.cli.client import Client, Failure, Json, task_route
from superagent.cli.toolchain.capture import add_toolchain
from superagent.cli.toolchain.checkout import Checkout, git_environment
from superagent.cli.ui.outcome import needs_person
from tasks import limits
from tasks.states import SETTLED

_POLL_SECONDS = 0.5


class _TaskFile(BaseModel):
    model_config = ConfigDict(extra="forbid", str_strip_whitespace=True, str_min_length=1)

    goal: str = Field(max_length=limits.GOAL_CHARACTERS)
    checks: Annotated[list[str], BeforeValidator(lambda typed: [typed] if isinstance(typed, str) else typed)] = Field(
        min_length=1, max_length=limits.CHECKS
    )
    setup: str | None = None


@dataclass(frozen=True)
class Trial:
    folder: Path
    given: _TaskFile


def read(path: Path) -> list[Trial]:
    """Read and validate all tasks first, so that a mistake in one is found before any tokens are spent."""
    files = sorted([*path.glob("task.yaml"), *path.glob("*/task.yaml")])
    if not files:
        raise Failure(f"{path} has no task: each is a folder with a task.yaml that has `goal` and `checks`.")
    trials = []
    for file in files:
        try:
            given = _TaskFile.model_validate(yaml_files.read(file.read_bytes(), str(file), variables=False))
        except ValidationError as error:
            first = error.errors()[0]
            problem = f"{first['loc'][0]}: {first['msg']}" if first["loc"] else "it must be a mapping"
            raise Failure(f"In {file}, {problem}. A task has `goal`, `checks` and perhaps `setup`.") from None
        trials.append(Trial(file.parent.resolve(), given))
    return trials


def run(client: Client, trial: Trial, settings: Json, scratch: Path, stop: threading.Event) -> Json:
    """Run one task unattended. A Task that needs a person is counted as such, and cancelled."""
    checkout = _repository(trial.folder / "files", scratch / uuid.uuid4().hex)
    request = {**trial.given.model_dump(), **settings, "repo": str(checkout.path), "idempotency_key": uuid.uuid4().hex}
    if client.owns_stack:
        add_toolchain(client, request, checkout)
    family = [client.post("tasks/", request, idempotent=True)]
    try:
        while not (family[0]["status"] in SETTLED or any(map(needs_person, family)) or stop.wait(_POLL_SECONDS)):
            family = [client.get(task_route(family[0]["id"])), *client.each("tasks/", root=family[0]["id"])]
    finally:
        if not family[0]["ended_at"]:
            client.post(task_route(family[0]["id"], "cancel"), idempotent=True)
    task, stuck = family[0], next(filter(needs_person, family), None)
    costs = [each["usage"]["cost"] for each in family if each["usage"]["model_calls"]]
    audit = [entry for each in family for entry in client.each("audit/", task=each["id"])]
    return {
        "name": trial.folder.name,
        "task": task["id"],
        "completed": task["status"] == "succeeded" and task["verified"],
        "reason": (stuck or task)["reason"],
        "needed_a_person": stuck is not None,
        "watchdog": sum(entry["actor"] == "watchdog" for entry in audit),
        "seconds": task["usage"]["seconds"],
        "tokens": sum(each["usage"]["total_tokens"] for each in family),
        "cost": None if None in costs else sum(costs),
    }


def summary(results: list[Json]) -> Json:
    costs = [result["cost"] for result in results]
    return {
        "tasks": len(results),
        "completion_rate": statistics.fmean(result["completed"] for result in results),
        "needed_a_person": sum(result["needed_a_person"] for result in results),
        "interventions": sum(result["needed_a_person"] + result["watchdog"] for result in results),
        "median_seconds": statistics.median(result["seconds"] for result in results),
        "tokens": sum(result["tokens"] for result in results),
        "cost": None if None in costs else sum(costs),
    }


def _repository(files: Path, folder: Path) -> Checkout:
    if files.is_dir():
        shutil.copytree(files, folder, symlinks=True, ignore=shutil.ignore_patterns(".git"))
    folder.mkdir(exist_ok=True)
    settings = ["user.name=superagent", "user.email=superagent@localhost", "commit.gpgSign=false", "core.hooksPath=/"]
    git = ["git", "-C", str(folder), *(word for setting in settings for word in ("-c", setting))]
    for words in (["init"], ["add", "--all"], ["commit", "--allow-empty", "--message=Start"]):
        done = subprocess.run([*git, *words], env=git_environment(), capture_output=True, text=True)
        if done.returncode:
            raise Failure(f"git cannot make a repository of {files}: {done.stderr}")
    return Checkout.open(str(folder))
