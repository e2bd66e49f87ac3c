"""Comments, reviews, pull requests and merges."""

import itertools
import time
from types import SimpleNamespace

import pytest
from django.db.models import F

from superagent import delivery
from superagent.channels.errors import Rejected
from superagent.channels.forge.base import MERGE, REVIEW
from superagent.channels.github import api
from tasks.models import Effect
from tests.channels import delivered, effect
from tests.stand_ins.serving import Reply
from tests.superagent.channels.github.helpers import FIRST, REPO, alone, fail, open_pull


@pytest.mark.parametrize("acting", [True, False])
@pytest.mark.parametrize(
    "what", ["comment", *(pytest.param(each, marks=pytest.mark.slow) for each in ("reply", "review", "merge"))]
)
def test_a_502_leaves_exactly_one_whether_or_not_github_acted(github, channel, what, acting):
    open_pull(github)
    root, head = github.review_comment(REPO, 1, "Why?")["id"], github.pulls(REPO)[0]["head"]["sha"]
    lines = [{"path": "README", "line": 1, "text": "Odd."}]
    fields, made = {
        "comment": ({}, lambda: github.comments(REPO, 1)),
        "reply": ({"place": str(root)}, lambda: [c for c in github.review_comments(REPO, 1) if "in_reply_to_id" in c]),
        "review": ({"kind": REVIEW, "commit": head, "comments": lines}, lambda: github.reviews(REPO, 1)),
        "merge": ({"kind": MERGE, "commit": head}, lambda: [pull for pull in github.pulls(REPO) if pull["merged"]]),
    }[what]
    fail(github, "/1/", Reply(502), method="PUT" if what == "merge" else "POST", acting=acting)
    [said] = delivered(effect("github", FIRST, text="Because.", **fields))
    assert said.state == Effect.State.PENDING
    github.intercept = None
    assert delivered(said)[0].state == Effect.State.DONE
    assert len(made()) == 1


def test_a_branch_has_one_pull_request_which_is_merged_only_at_the_approved_commit(github):
    channel = alone(github)
    base = github.push(REPO, "main", {"README": "old\n"})
    github.push(REPO, "fix", {"README": "new\n"})
    assert channel.find_pull(REPO, "fix") is None
    pull = channel.create_pull(REPO, "fix", "A fix", "Words.")
    assert channel.create_pull(REPO, "fix", "A fix", "Words.") == channel.read_pull(REPO, 1) == pull
    with pytest.raises(Rejected, match="modified"):
        channel.merge(REPO, 1, base)


def test_a_sender_whose_lease_ended_while_it_waited_for_its_turn_does_not_write(github, channel, monkeypatch):
    def lose_the_lease(_):
        Effect.objects.filter(state=Effect.State.PENDING).update(fence=F("fence") + 1)

    github.open_issue(REPO, "Slow")
    monkeypatch.setattr(api, "WRITE_SPACING_SECONDS", 60)
    monkeypatch.setattr(api, "time", SimpleNamespace(time=time.time, monotonic=time.monotonic, sleep=lose_the_lease))
    said = delivered(effect("github", FIRST, text="First."), effect("github", FIRST, text="Second."))
    assert [each.state for each in said] == [Effect.State.DONE, Effect.State.PENDING]
    assert len(github.comments(REPO, 1)) == 1


def test_a_sender_does_not_write_after_a_late_answer_from_the_database(github, channel, monkeypatch):
    github.open_issue(REPO, "Slow")
    with monkeypatch.context() as patch:
        patch.setattr(delivery, "time", SimpleNamespace(monotonic=itertools.count(0, 4).__next__))
        [said] = delivered(effect("github", FIRST, text="Late."))
    assert not github.comments(REPO, 1)
    assert delivered(said)[0].state == Effect.State.DONE and len(github.comments(REPO, 1)) == 1
