import shutil
from contextlib import closing
from http.client import HTTPConnection

import pytest

from tasks import limits
from tasks.actions.execution import steps
from tasks.actions.tasks import creation
from tasks.models import Task
from tasks.steps import Usage, parse
from tests.stack import git, make_repo


def test_a_new_task_is_pending_and_keeps_its_goal_as_posted(api):
    task = api.start(goal="  修复 it.\r\n")
    assert (task["goal"], task["status"], task["parent"], task["project"]) == (
        "  修复 it.\r\n",
        "pending",
        None,
        "default",
    )
    assert api.read(f"tasks/{task['id']}/").json()["thread"] == task["thread"]


def test_nul_and_half_a_surrogate_pair_are_cleaned(api):
    task = api.start(goal="a\0b\ud83d", checks=["echo \0"], idempotency_key="\0")
    message = api.send(f"tasks/{task['id']}/messages/", {"text": "c\0\udc00"}).json()
    assert (task["goal"], message["text"]) == ("a\ufffdb\ufffd", "c\ufffd\ufffd")


def test_one_key_makes_one_task(api):
    first, second = (api.send("tasks/", {"goal": "Go.", "idempotency_key": "k"}) for _ in range(2))
    assert (first.status_code, second.status_code, first.json()["id"]) == (201, 200, second.json()["id"])


def test_null_stands_for_an_option_that_is_left_out(api):
    assert api.start(project=None, deadline=None, checks=None)["checks"] == []


@pytest.mark.parametrize(
    ("body", "status", "sentence"),
    [
        ({}, 400, "goal: This field is required."),
        ({"goal": " "}, 400, "The goal is empty."),
        ({"goal": "x", "check": ["true"]}, 400, "check: There is no such field; did you mean 'checks'?"),
        ({"goal": "x", "base_commit": "abc"}, 400, "base_commit: There is no such field"),
        ({"goal": "x", "base": "main"}, 400, "A base or a patch needs a repository"),
        ({"goal": "x", "base": "--all"}, 400, "base: This must be the name of a branch"),
        ({"goal": "x", "base": "main\nHEAD"}, 400, "base: This must be the name of a branch"),
        ({"goal": "x", "patch": "diff --git é"}, 400, "patch: This is not base64."),
        ({"goal": "x", "patch": "aGVsbG8="}, 400, "patch: This is not the output of `git diff`."),
        ({"goal": "x", "patch": "A" * limits.TASK_REQUEST_BYTES}, 413, "The request is larger than the limit"),
        ({"goal": "x", "checks": "true"}, 400, "checks: Expected a list"),
        ({"goal": "x", "checks": ["true", {}]}, 400, "checks[1]: Not a valid string."),
        ({"goal": "x", "priority": 10**30}, 400, "priority: Ensure this value is less"),
        ({"goal": "x", "deadline": "soon"}, 400, "deadline: Datetime has wrong format"),
        ({"goal": "x", "deadline": "2001-01-01T00:00Z"}, 400, "The deadline has already passed."),
        ({"goal": "x", "role": "poet"}, 400, "There is no Role named 'poet'"),
        ({"goal": "x", "toolchain": {"lend": ["venv"]}}, 400, "toolchain.lend[0]: This must be an absolute path"),
        ({"goal": "x", "toolchain": {"imports": ["../x"]}}, 400, "toolchain.imports[0]: This must be a path inside"),
        ({"goal": "x", "toolchain": {"env": {"A=B": "c"}}}, 400, "toolchain.env: 'A=B' cannot be"),
        ("[]", 400, "A JSON object is expected."),
        ("null", 400, "No data provided"),
        ('{"goal": ', 400, "JSON parse error"),
        (b"\xff\xfe", 400, "JSON parse error"),
        pytest.param("[" * 100_000, 400, "The JSON is nested too deeply.", id="deep"),
        ({"goal": "x" * (limits.GOAL_CHARACTERS + 1)}, 413, "The goal has 50,001 characters"),
        ({"goal": "x" * limits.REQUEST_BYTES}, 413, "The request is larger than the limit"),
    ],
)
def test_a_wrong_request_gets_one_sentence_and_makes_no_task(api, body, status, sentence):
    response = api.send("tasks/", body)
    assert (response.status_code, list(response.json())) == (status, ["detail"])
    assert response.json()["detail"].startswith(sentence)
    assert not Task.objects.exists()


def test_a_local_repository_is_pinned_to_its_head(api, tmp_path):
    repo = make_repo(tmp_path / "a repo", {"a": "1"})
    task = api.start(repo=str(repo))
    assert (task["repo"], task["base_commit"]) == (str(repo), git(repo, "rev-parse", "HEAD"))


def test_a_missing_repository_is_refused_unless_the_key_was_seen(api, tmp_path):
    repo = make_repo(tmp_path / "repo", {"a": "1"})
    body = {"goal": "Go.", "repo": str(repo)}
    api.start(**body, idempotency_key="k")
    shutil.rmtree(repo)
    assert api.send("tasks/", body).status_code == 400
    assert api.send("tasks/", {**body, "idempotency_key": "k"}).status_code == 200


@pytest.mark.parametrize(
    "fields", [{"repo": "/no/such/path"}, {"setup": "true"}, {"no_sandbox": True}, {"toolchain": {"path": ["/bin"]}}]
)
def test_only_an_admin_may_reach_past_the_sandbox(anas_api, fields):
    assert anas_api.send("tasks/", {"goal": "Go.", **fields}).status_code == 403


def test_a_task_is_paused_resumed_cancelled_and_retried(api):
    task = api.start()
    moves = [api.send(f"tasks/{task['id']}/{verb}/").json() for verb in ("pause", "resume", "cancel", "retry")]
    assert [move["status"] for move in moves] == ["needs_human", "pending", "cancelled", "pending"]
    assert (moves[-1]["retry_of"], moves[-1]["thread"]) == (task["id"], task["thread"])
    assert api.rows("threads/")[0]["tasks"] == [task["id"], moves[-1]["id"]]
    assert [(row["actor"], row["action"]) for row in api.rows(f"audit/?task={task['id']}")][:2] == [
        ("root", "task.created"),
        ("root", "task.needs_human"),
    ]


def test_a_move_that_the_state_forbids_is_a_conflict(api):
    assert api.send(f"tasks/{api.start()['id']}/retry/").status_code == 409


def test_a_sender_sees_that_a_message_was_never_heard(api):
    route = f"tasks/{api.start()['id']}/"
    assert api.send(f"{route}messages/", {"text": "Wait!"}).json()["state"] == "waiting"
    assert [message["text"] for message in api.send(f"{route}cancel/").json()["undelivered"]] == ["Wait!"]
    assert [message["state"] for message in api.rows(f"{route}messages/")] == ["undelivered"]
    assert api.send(f"{route}messages/", {"text": "Hello?"}).status_code == 409


@pytest.mark.parametrize("verb", ["promote", "messages"])
def test_a_speculative_task_is_promoted_by_a_request_or_a_message(api, leased, verb):
    route = f"tasks/{leased(provenance=creation.Provenance(asked=False, speculative=True)).task_id}/"
    assert len(api.rows("tasks/?speculative=true")) == 1
    assert api.send(f"{route}{verb}/", {"text": "Yes, do that."}).status_code in (200, 201)
    task = api.read(route).json()
    assert (task["speculative"], task["asked"]) == (False, True)
    assert api.send(f"{route}promote/").status_code == 409


def test_an_unknown_cost_is_null_and_not_zero(api, leased):
    lease = leased()
    steps.append(lease, 0, [parse("reply", {})], Usage(100, 20, 50))
    usage = api.read(f"tasks/{lease.task_id}/").json()["usage"]
    assert (usage["model_calls"], usage["total_tokens"], usage["cached_tokens"], usage["cost"]) == (1, 120, 50, None)


def test_a_client_that_sends_all_before_it_reads_still_gets_its_413(stack):
    with closing(HTTPConnection("127.0.0.1", stack.port)) as connection:
        headers = {"Authorization": f"Bearer {stack.token}", "Content-Type": "application/json"}
        connection.request("POST", "/api/v1/tasks/", b" " * 30_000_000, headers)
        assert connection.getresponse().status == 413


def test_a_base_in_a_local_repository_is_looked_up_at_once(api, tmp_path):
    repo = make_repo(tmp_path / "repo", {"a": "1"})
    first = git(repo, "rev-parse", "HEAD")
    git(repo, "branch", "release/1.x")
    git(repo, "tag", "light")
    git(repo, "tag", "-a", "v1", "-m", "One")
    git(repo, "commit", "--allow-empty", "-m", "Go on")
    for base in ("release/1.x", "light", "v1", first, first[:7]):
        task = api.start(repo=str(repo), base=base)
        assert (task["base"], task["base_commit"]) == (base, first)
    for base in ("relaese", "0" * 40, git(repo, "rev-parse", "HEAD:a")):
        refused = api.send("tasks/", {"goal": "Go.", "repo": str(repo), "base": base})
        assert refused.status_code == 400 and f"no branch, tag or commit named '{base}'" in refused.json()["detail"]


def test_only_an_ended_task_is_followed_up(api):
    task = api.start(goal=f"Use ghp_{'a1' * 18}.")
    assert api.send(f"tasks/{task['id']}/follow-up/").status_code == 409
    api.send(f"tasks/{task['id']}/cancel/")
    later = api.send(f"tasks/{task['id']}/follow-up/").json()
    assert (later["follows"], later["goal"]) == (
        task["id"],
        "Use [redacted].",
    )  # Its goal is not the caller's own text.
