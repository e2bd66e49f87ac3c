"""The work of `superagent eval tasks`: reads a folder of tasks, runs each, and sums up the results."""

import base64
import os
import shutil
import statistics
import tempfile
import threading
import uuid
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from superagent import yaml_files
from superagent.cli.client import Client, Failure, Json, Unavailable, task_route
from superagent.cli.starting_point import DEFAULT_PROJECT, Start
from superagent.cli.toolchain.checkout import Checkout, git, is_url
from superagent.cli.ui.outcome import needs_person
from superagent.step_display import passed
from tasks import limits
from tasks.states import SETTLED

_POLL_SECONDS = 0.5
_FORM = "A task has `goal`, and `checks` or `hidden_checks`; perhaps also `setup`, and `repo` with `base`."
_SETTINGS = ("user.name=superagent", "user.email=superagent@localhost", "commit.gpgSign=false", "core.hooksPath=/")
_OWN = [word for setting in _SETTINGS for word in ("-c", setting)]

_Checks = Annotated[
    list[str],
    BeforeValidator(lambda typed: [typed] if isinstance(typed, str) else typed),
    Field(max_length=limits.CHECKS),
]


class _TaskFile(BaseModel):
    model_config = ConfigDict(extra="forbid", str_strip_whitespace=True, str_min_length=1)

    goal: str = Field(max_length=limits.GOAL_CHARACTERS)
    checks: _Checks = []
    hidden_checks: _Checks = []
    setup: str | None = None
    repo: str | None = None
    base: str | None = None


@dataclass(frozen=True)
class Trial:
    folder: Path
    given: _TaskFile
    # For a task with a repository: a clone that has its base, and that commit.
    source: Checkout | None = None
    commit: str = ""


def read(path: Path, scratch: Path) -> list[Trial]:
    """Read all tasks and fetch their repositories first, so that a mistake is found before any tokens are spent."""
    files = sorted([*path.glob("task.yaml"), *path.glob("*/task.yaml")])
    if not files:
        raise Failure(f"{path} has no task: each is a folder with a task.yaml. {_FORM}")
    given = {file: _read_file(file) for file in files}
    sources: dict[str, Checkout] = {}
    trials = []
    for file, task in given.items():
        folder = file.parent.resolve()
        if not (task.repo and task.base):
            trials.append(Trial(folder, task))
            continue
        repo = task.repo if is_url(task.repo) else str(folder / os.path.expanduser(task.repo))  # noqa: PTH111
        try:
            source = sources[repo] = sources.get(repo) or _open(repo, scratch)
            trials.append(Trial(folder, task, source, _commit_of(source, repo, task.base)))
        except Failure as failure:
            raise Failure(f"In {file}: {failure.message}") from None
    return trials


def _read_file(file: Path) -> _TaskFile:
    try:
        task = _TaskFile.model_validate(yaml_files.read(file.read_bytes(), str(file), variables=False))
    except ValidationError as error:
        first = error.errors()[0]
        problem = f"{first['loc'][0]}: {first['msg']}" if first["loc"] else "it must be a mapping"
        raise Failure(f"In {file}, {problem}. {_FORM}") from None
    problems = {
        "there is no check": not (task.checks or task.hidden_checks),
        "`repo` and `base` go together": bool(task.repo) != bool(task.base),
        "`repo` cannot go with a folder files/": task.repo and file.with_name("files").exists(),
        "the folder hidden/ needs `hidden_checks`": file.with_name("hidden").exists() and not task.hidden_checks,
    }
    if found := next((problem for problem, applies in problems.items() if applies), None):
        raise Failure(f"In {file}, {found}. {_FORM}")
    return task


def _open(repo: str, scratch: Path) -> Checkout:
    if not is_url(repo):
        return Checkout.open(repo, advice="correct `repo`")
    folder = scratch / uuid.uuid4().hex
    git(scratch, "clone", "--quiet", "--bare", "--", repo, str(folder))
    return Checkout(folder, "", bare=True)


def _commit_of(source: Checkout, repo: str, base: str) -> str:
    try:
        return source.resolve(base)[1]
    except Failure:
        if not is_url(repo):
            raise
    git(source.path, "fetch", "--quiet", "--", repo, base)  # A commit of a pull request may be on no branch.
    return source.resolve("FETCH_HEAD")[1]


def run(client: Client, trial: Trial, settings: Json, scratch: Path, stop: threading.Event) -> Json:
    """Run one task unattended, and then its hidden checks. A Task that needs a person is counted, and cancelled."""
    with tempfile.TemporaryDirectory(dir=scratch) as folder:
        checkout = _repository(trial, Path(folder))
        shared = {
            "repo": str(checkout.path),
            "base": "main",
            "setup": trial.given.setup,
            "project": settings["project"],
        }
        if client.owns_stack:
            start = Start(client.project(settings["project"] or DEFAULT_PROJECT), checkout=checkout)
            shared["toolchain"] = start.lend_toolchain(has_setup=bool(trial.given.setup))
        request = settings | shared | {"goal": trial.given.goal, "checks": trial.given.checks}
        task, *_ = family = _run_task(client, request, stop)
        stuck = next(filter(needs_person, family), None)
        score = {"completed": task["status"] == "succeeded" and task["verified"], "reason": (stuck or task)["reason"]}
        if trial.given.hidden_checks and task["status"] == "succeeded":
            score = _judge(client, trial, checkout, task, shared, stop)
    costs = [each["usage"]["cost"] for each in family if each["usage"]["model_calls"]]
    audit = [entry for each in family for entry in client.each("audit/", task=each["id"])]
    return {
        "name": trial.folder.name,
        "task": task["id"],
        "verified": task["verified"],
        "hidden_checks": None,
        **score,
        "needed_a_person": stuck is not None,
        "watchdog": sum(entry["actor"] == "watchdog" for entry in audit),
        "seconds": task["usage"]["seconds"],
        "tokens": sum(each["usage"]["total_tokens"] for each in family),
        "cost": None if None in costs else sum(costs),
    }


def _run_task(client: Client, request: Json, stop: threading.Event) -> list[Json]:
    """Return the Task and its descendants, once it has ended or one of them needs a person."""
    family = [client.post("tasks/", request | {"idempotency_key": uuid.uuid4().hex}, idempotent=True)]
    try:
        while not (family[0]["status"] in SETTLED or any(map(needs_person, family)) or stop.wait(_POLL_SECONDS)):
            family = [client.get(task_route(family[0]["id"])), *client.each("tasks/", root=family[0]["id"])]
    finally:
        if not family[0]["ended_at"]:
            client.post(task_route(family[0]["id"], "cancel"), idempotent=True)
    return family


def _judge(client: Client, trial: Trial, checkout: Checkout, task: Json, shared: Json, stop: threading.Event) -> Json:
    """Run the hidden checks on the delivered commit, and if they pass, on the base, where they must not."""

    def check(commit: str) -> Json:
        patch = base64.b64encode(_with_hidden_files(checkout, commit, trial.folder / "hidden")).decode()
        request = {"goal": f"Score Task {task['id']}.", "checks": trial.given.hidden_checks, "checks_only": True}
        return _run_task(client, shared | request | {"patch": patch or None}, stop)[0]

    try:
        after = check(task["head_commit"] or checkout.commit)
        is_vacuous = after["verified"] and (not task["head_commit"] or check(checkout.commit)["verified"])
    except Unavailable:
        raise
    except Failure as failure:
        return {"completed": False, "reason": f"Its hidden checks could not run: {failure.message}"}
    ran = [
        {"command": each["command"], "passed": passed(each["after"]), "output": each["after"]["output"][-2000:]}
        for each in (after["evidence"] or {}).get("checks", ())
    ]
    reason = "They pass with no change too, so the task proves nothing." if is_vacuous else after["reason"]
    return {
        "completed": after["verified"] and not is_vacuous,
        "reason": f"Hidden checks: {reason}",
        "hidden_checks": ran,
    }


def summary(results: list[Json]) -> Json:
    costs = [result["cost"] for result in results]
    return {
        "tasks": len(results),
        "completion_rate": statistics.fmean(result["completed"] for result in results),
        "wrongly_verified": sum(
            result["verified"] and not all(each["passed"] for each in result["hidden_checks"] or ())
            for result in results
        ),
        "needed_a_person": sum(result["needed_a_person"] for result in results),
        "interventions": sum(result["needed_a_person"] + result["watchdog"] for result in results),
        "median_seconds": statistics.median(result["seconds"] for result in results),
        "tokens": sum(result["tokens"] for result in results),
        "cost": None if None in costs else sum(costs),
    }


def _repository(trial: Trial, folder: Path) -> Checkout:
    """Make the Task's repository. It has the base and its ancestors alone, as later commits may hold the answer."""
    files = trial.folder / "files"
    if files.is_dir():
        shutil.copytree(files, folder, symlinks=True, ignore=shutil.ignore_patterns(".git"), dirs_exist_ok=True)
    git(folder, "init", "--quiet", "--initial-branch=main", "--template=")
    if trial.source:
        git(folder, "fetch", "--quiet", "--no-tags", "--update-shallow", "--", str(trial.source.path), trial.commit)
        git(folder, *_OWN, "reset", "--quiet", "--hard", trial.commit)
    else:
        git(folder, "add", "--all")
        git(folder, *_OWN, "commit", "--allow-empty", "--message=Start")
    return Checkout.open(str(folder))


def _with_hidden_files(checkout: Checkout, commit: str, hidden: Path) -> bytes:
    """Return a patch from the base to a commit with the hidden files laid over it. The model's files stay in git."""
    index = {"GIT_INDEX_FILE": str(checkout.path / ".git/hidden-index")}
    git(checkout.path, "read-tree", commit, env=index)
    if hidden.is_dir():
        elsewhere = {"GIT_DIR": str(checkout.path / ".git"), "GIT_WORK_TREE": str(hidden)}
        git(hidden, "add", "--force", "--ignore-removal", ".", env=index | elsewhere)
    return git(checkout.path, "diff-index", "--cached", "--binary", checkout.commit, "--", env=index)
