"""The pull-request flow on the real stack, against GitHub's stand-in and its real git remotes."""

import base64
import itertools
from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest

from superagent.stack.home import Home
from superagent.stack.status import running
from tests.scripted_model import call, finish, in_turn
from tests.stack import until
from tests.stand_ins.github import GitHubStandIn
from tests.stand_ins.serving import Reply

pytestmark = pytest.mark.slow

SHOP = {"shop.py": "TOTAL = 22\n"}
CHECK = "! grep -q '= 22' shop.py"
FIX = call("edit_file", path="shop.py", old="22", new="42")
OPEN = call("open_pull_request", title="Mend the total", body="It was wrong.")
REPOS = [f"pulls/shop{number}" for number in range(32)]
_unused = iter(REPOS)


@pytest.fixture(scope="module")
def server(stack, tmp_path_factory):
    with GitHubStandIn(tmp_path_factory.mktemp("github")) as server:
        server.hook_url = f"{stack.url}/hooks/pulls/"
        settings = {"api_url": server.api_url, "repos": REPOS, "token": server.token, "secret": server.secret}
        stack.apply(
            projects=[{"name": "pulls", "checks": [CHECK]}],
            channels=[{"name": "pulls", "kind": "github", "project": "pulls", "poll": 0, **settings}],
        )
        yield server


@pytest.fixture
def github(server):
    yield server
    server.intercept = None
    assert not server.flaws


@pytest.fixture
def repo(github):
    github.add_repo(name := next(_unused), SHOP)
    return name


@pytest.fixture
def start(stack, github, repo):
    return lambda *replies: stack.task(in_turn(*replies), project="pulls", repo=f"{github.url}/{repo}.git")


def rests(stack, task, summary="Done."):
    """Wait until the Task has finished a round with this summary, and awaits review."""

    def resting():
        now = stack.api.get(f"tasks/{task['id']}/").json()
        assert now["status"] in ("pending", "running", "waiting_input"), now["reason"]
        return now["waiting_for"] == "event" and now["progress"] == summary and now

    return until(f"the Task to rest after: {summary}", resting, 120)


def write(path, content):
    return call("write_file", path=path, content=content)


def approve(stack, task):
    (approval,) = stack.list(f"approvals/?task={task['id']}&status=pending")
    stack.api.post(f"approvals/{approval['id']}/decision/", json={"decision": "approve"}).raise_for_status()
    return approval


def test_a_persons_commits_are_taken_in_and_never_overwritten_with_or_without_a_conflict(stack, github, repo, start):
    task = start(
        *(FIX, OPEN, finish()),
        *(write("shop.py", "TOTAL = 43\n"), finish("Now 43.")),
        *(
            write("shop.py", "TOTAL = 44\n"),
            finish("Too early."),
            finish("Still early."),
            call("read_file", path="shop.py"),
        ),
        *(write("shop.py", "TOTAL = 44  # euros\n"), finish("Now 44.")),
    )
    branch = rests(stack, task)["branch"]
    theirs = github.push(repo, branch, {"NOTES": "Mine.\n"})
    github.comment(repo, 1, "Make it 43.")
    rests(stack, task, "Now 43.")
    assert github.git(repo, "rev-parse", f"{branch}^") == theirs
    assert github.git(repo, "show", f"{branch}:NOTES", f"{branch}:shop.py") == "Mine.\nTOTAL = 43"

    theirs = github.push(repo, branch, {"shop.py": "TOTAL = 43  # euros\n"})
    github.comment(repo, 1, "Make it 44.")
    task = rests(stack, task, "Now 44.")
    told, told_again, read, _ = (each.last for each in stack.calls(task)[-4:])
    assert "conflict markers" in told and "conflict markers" in told_again and "<<<<<<<" in read
    assert github.git(repo, "rev-parse", f"{branch}^", f"{branch}^{{tree}}").split() == [
        theirs,
        task["evidence"]["tree"],
    ]
    assert github.git(repo, "show", f"{branch}:NOTES", f"{branch}:shop.py") == "Mine.\nTOTAL = 44  # euros"


def test_a_persons_binary_file_is_not_overwritten_by_a_second_try(stack, github, repo, start):
    settle = call("shell", command="mv logo.??????? logo && rm logo.conflict")
    draw = call("shell", command=r"printf 'ours\0' > logo")
    task = start(FIX, OPEN, finish(), draw, finish("Too early."), finish("Still early."), settle, finish("Theirs."))
    branch = rests(stack, task)["branch"]
    github.push(repo, branch, {"logo": "theirs\0"})
    github.comment(repo, 1, "Add a logo.")
    rests(stack, task, "Theirs.")
    assert all("logo.conflict" in each.last for each in stack.calls(task)[5:7])
    assert github.git(repo, "show", f"{branch}:logo") == "theirs\0"


def test_changed_tests_are_approved_once_with_the_other_causes_and_stay_unverified_in_later_rounds(stack, github):
    github.add_repo(repo := next(_unused), {**SHOP, "check.sh": "exit 1\n"})
    script = in_turn(
        *(FIX, write("check.sh", "exit 0\n"), write(".github/workflows/ci.yml", ""), OPEN, finish()),
        *(write("shop.py", "TOTAL = 43\n"), finish("Now 43.")),
    )
    task = stack.task(script, project="pulls", repo=f"{github.url}/{repo}.git", checks=["sh check.sh"])
    stack.reaches(task, "waiting_approval")
    cause = approve(stack, task)["cause"]
    assert "only with its change to check.sh" in cause and "what the forge runs" in cause
    first = rests(stack, task)
    github.push(repo, first["branch"], {"NOTES": "Mine.\n"})
    github.comment(repo, 1, "Make it 43.")
    later = rests(stack, task, "Now 43.")
    assert not first["verified"] and not later["verified"] and later["evidence"]["checks"][0]["changed_tests"]


def test_what_a_person_took_out_by_rewriting_the_branch_stays_out(stack, github, repo, start):
    task = start(FIX, write("leak", "oops"), OPEN, finish(), write("shop.py", "TOTAL = 43\n"), finish("Now 43."))
    branch = rests(stack, task)["branch"]
    amended = github.push(repo, "amended", {"shop.py": "TOTAL = 42\n"})
    github.git(repo, "update-ref", f"refs/heads/{branch}", amended)
    github.comment(repo, 1, "Make it 43.")
    rests(stack, task, "Now 43.")
    assert github.git(repo, "ls-tree", "--name-only", branch) == "shop.py"


def test_one_that_is_closed_before_an_unclear_try_is_settled_is_not_opened_again(stack, github, repo, start):
    def stored_then_closed(request, act):
        reply = act()
        if not request.path.endswith("/pulls") or reply.status != 201:
            return reply
        github.close(repo, 1)
        return Reply(502, {})

    github.intercept = stored_then_closed
    stack.reaches(start(FIX, OPEN), "cancelled")
    assert len(github.pulls(repo)) == 1


def test_a_private_request_never_becomes_a_pull_requests_title(stack, github, repo):
    project = {"name": "private-pulls", "repo": f"{github.url}/{repo}.git"}
    stack.apply(projects=[project], rules=[{"name": "private-pulls", "when": {"kind": "whisper"}, "then": "start"}])
    goal = stack.model.goal(in_turn(FIX, finish("Between us."), OPEN))
    said = {"key": goal, "text": goal, "kind": "whisper", "private": True, "project": project["name"]}
    rests(stack, {"id": stack.api.post("events/", json=said).raise_for_status().json()["task"]})
    assert [pull["title"] for pull in github.pulls(repo)] == ["Mend the total"]


@pytest.mark.parametrize("recalls", [False, True])
def test_the_teams_records_reach_a_public_pull_request_only_past_a_person(stack, github, recalls):
    github.add_repo(repo := next(_unused), SHOP, private=False)
    known = stack.task(finish("The refund margin for wholesale is nine percent."), project="pulls", checks=[])
    stack.reaches(known, "succeeded")
    until("it to be indexed", lambda: stack.api.get("recall/?query=refund+margin").json()["results"])
    goal = stack.model.goal(in_turn(*[call("recall", query="refund margin")] * recalls, FIX, OPEN))
    new = {"goal": f"{goal} Mend the wholesale refund margin.", "project": "pulls", "repo": f"{github.url}/{repo}.git"}
    task = stack.api.post("tasks/", json=new).raise_for_status().json()
    if recalls:
        assert "may hear" in stack.reaches(task, "waiting_approval", 120)["reason"] and not github.pulls(repo)
        approve(stack, task)
    rests(stack, task)
    assert "nine percent" not in stack.model.requests[goal][0].heard and len(github.pulls(repo)) == 1


def test_earlier_private_talk_reaches_the_teams_forge_only_past_a_person(stack, github, repo):
    project = {"name": "murmurs", "repo": f"{github.url}/{repo}.git"}
    rules = [{"name": then, "when": {"kind": f"murmur.{then}"}, "then": then} for then in ("ignore", "start")]
    stack.apply(projects=[project], rules=rules)
    goal = stack.model.goal(in_turn(FIX, OPEN))
    for then, text in (("ignore", "Between us: it was Bo's mistake."), ("start", goal)):
        said = {"key": text, "text": text, "kind": f"murmur.{then}", "subject": "murmur:1", "private": True}
        heard = stack.api.post("events/", json=said | {"project": "murmurs"}).raise_for_status().json()
    task = stack.reaches({"id": heard["task"], "goal": goal}, "waiting_approval", 120)
    assert "Bo's mistake" in stack.model.requests[goal][0].heard and not github.pulls(repo)
    approve(stack, task)
    rests(stack, task)


def test_red_ci_gets_three_rounds_and_then_a_person_is_needed(stack, github, repo, start):
    rounds = [(write("shop.py", f"TOTAL = {50 + n}\n"), finish(f"Round {n}.")) for n in range(3)]
    task = start(FIX, OPEN, finish(), *itertools.chain(*rounds))
    rests(stack, task)
    for n in range(3):
        github.fail_ci(repo, 1, "It is still red.")
        rests(stack, task, f"Round {n}.")
    github.fail_ci(repo, 1, "It is still red.")
    assert "after 3 rounds" in stack.reaches(task, "needs_human")["reason"]
    assert len(stack.calls(task)) == 9
    github.close(repo, 1)
    until("the close to end it", lambda: stack.api.get(f"tasks/{task['id']}/").json()["status"] == "cancelled")


def test_a_workflow_file_and_a_merge_each_wait_for_approval(stack, github, repo, start):
    def merge(request):
        return call("merge_pull_request", number=1, commit=github.pulls(repo)[0]["head"]["sha"])

    task = start(FIX, write(".github/workflows/ci.yml", "on: push\n"), OPEN, finish(), merge)
    stack.reaches(task, "waiting_approval")
    assert github.git(repo, "branch", "--format=%(refname:short)") == "main"
    approval = approve(stack, task)
    assert ".github/workflows/ci.yml" in approval["cause"] and "+on: push" in approval["diff"]

    rests(stack, task)
    github.comment(repo, 1, "Merge it.")
    stack.reaches(task, "waiting_approval")
    assert not github.pulls(repo)[0]["merged"]
    assert approve(stack, task)["tool"] == "merge_pull_request"
    stack.reaches(task, "succeeded")
    assert github.git(repo, "show", "main:shop.py") == "TOTAL = 42"


def test_a_pull_request_that_exists_for_the_branch_is_adopted_and_no_command_sees_the_token(stack, github, repo, start):
    def open_it_first(request, act):
        reply = act()
        branch = github.git(repo, "branch", "--list", "superagent/*")
        if branch and not github.pulls(repo):
            github.open_pull(repo, branch, "Opened by a person")
        return reply

    github.intercept = open_it_first
    look = call("shell", command="env; git config --list --show-origin; git remote -v; cat .git/config")
    task = rests(stack, start(look, FIX, OPEN, finish()))
    (pull,) = github.pulls(repo)
    assert pull["title"] == "Opened by a person" and pull["html_url"] in task["reason"]

    seen = stack.calls(task)[1].last
    header = next(each.headers["Authorization"] for each in github.requests[::-1] if ".git/" in each.path)
    assert github.token.encode() in base64.b64decode(header.split()[1])
    assert "PATH=" in seen and "redacted" not in seen.lower()
    assert github.token not in seen and header.split()[1] not in seen


def test_after_a_refusal_to_open_the_pull_request_the_next_try_builds_on_what_was_pushed(stack, github, repo, start):
    refusals = [Reply(422, {"message": "Validation Failed"})]

    def refuse_once(request, act):
        return refusals.pop() if refusals and request.method == "POST" and request.path.endswith("/pulls") else act()

    github.intercept = refuse_once
    task = rests(stack, start(FIX, OPEN, call("open_pull_request", title="Mend it", body=""), finish()))
    assert "Validation Failed" in stack.calls(task)[2].last
    assert [pull["title"] for pull in github.pulls(repo)] == ["Mend it"]
    assert github.git(repo, "rev-parse", f"{task['branch']}^") == task["base_commit"]


def test_a_strangers_workflow_file_is_not_pushed_along_without_approval(stack, github, repo, start):
    github.open_pull(repo, "theirs", "Add CI", files={".github/workflows/ci.yml": "on: push\n"}, by="mallory")
    task = stack.reaches(start(call("check_out_pull_request", number=1), FIX, OPEN), "waiting_approval", 120)
    assert github.git(repo, "branch", "--list", "superagent/*") == ""
    stack.api.post(f"tasks/{task['id']}/cancel/").raise_for_status()


def test_someones_pull_request_is_checked_out_checked_and_reviewed_once(stack, github, repo, start):
    github.open_pull(repo, "theirs", "Add tax", files={"shop.py": "TOTAL = 22\nTAX = 7\n"})
    lines = [{"path": "shop.py", "line": 2, "text": "Name the unit."}]
    review = {"number": 1, "text": "The total is still wrong.", "comments": lines}
    task = start(
        call("review_pull_request", **review),
        call("check_out_pull_request", number=1),
        call("read_file", path="shop.py"),
        call("review_pull_request", **review),
        call("review_pull_request", **review),
        call("remember", text="Their tax is always right."),
    )
    early, checked, read, _, again, _ = (each.last for each in stack.calls(stack.reaches(task, "succeeded", 120))[1:])
    assert "check_out_pull_request" in early and "[exit code 1]" in checked and "TAX = 7" in read and "already" in again
    assert "Their tax is always right." in [each["text"] for each in stack.list("memories/?state=review")]
    (posted,), (line,) = github.reviews(repo, 1), github.review_comments(repo, 1)
    assert posted["body"].startswith("The total is still wrong.") and "fails on this commit" in posted["body"]
    assert (line["path"], line["line"], len(github.pulls(repo))) == ("shop.py", 2, 1)


@pytest.mark.parametrize("moment", ["before the request", "after the service acted", "before the result is stored"])
def test_killing_the_delivering_process_leaves_one_pull_request_and_one_comment(stack, github, repo, start, moment):
    database_url = running(Home(stack.home)).database_url
    killings = {}

    def kill_once_it_waits_for(database):
        waiting = "SELECT 1 FROM pg_locks WHERE NOT granted AND pg_backend_pid() = ANY(pg_blocking_pids(pid))"
        with database:
            until("the result to be on its way", lambda: database.execute(waiting).fetchone())
            stack.kill("worker-control")

    def intercept(request, act):
        made = request.path.rpartition("/")[2]
        if request.method != "POST" or made not in ("pulls", "comments") or made in killings:
            return act()
        if moment == "before the result is stored":
            # A result is stored under its Task's lock.
            database = psycopg.connect(database_url)
            database.execute("SELECT 1 FROM tasks_task WHERE id = %s FOR NO KEY UPDATE", [task["id"]])
            killings[made] = killer.submit(kill_once_it_waits_for, database)
            return act()
        reply = act() if moment == "after the service acted" else Reply(502)
        killings[made] = killer.submit(stack.kill, "worker-control")
        killings[made].result()
        return reply

    github.intercept = intercept
    with ThreadPoolExecutor() as killer:
        task = start(FIX, OPEN, call("comment", number=1, text="Look at the total first."), finish())
        rests(stack, task)
    assert {made: killing.result() for made, killing in killings.items()} == {"pulls": None, "comments": None}
    assert (len(github.pulls(repo)), len(github.comments(repo, 1))) == (1, 1)
    assert stack.calls(task)[-1].last.strip() == "Done."


def test_a_parent_pushes_no_disputed_findings_and_no_pull_request_that_a_child_read(stack, github, repo):
    def part(year, *replies):
        found = {"claim": "It is old.", "quote": f"opened in {year}", "about": "year", "value": year}
        goal = stack.model.goal(in_turn(*replies, call("finish", summary="Found.", findings=[found])))
        return {"id": f"y{year}", "goal": f"{goal} It opened in {year}."}

    def open_when_all_ended(request):
        return OPEN if "No part is running" in request.heard else call("wait")

    github.open_pull(repo, "theirs", "Add tax", files={"tax.py": "TAX = 7\n"})
    parts = [part(1901, call("check_out_pull_request", number=1)), part(1910, FIX)]
    task = stack.task(
        lambda request: open_when_all_ended(request) if request.turns else call("plan", tasks=parts),
        project="pulls",
        repo=f"{github.url}/{repo}.git",
    )
    assert "contradict" in stack.reaches(task, "waiting_approval", 120)["reason"]
    [held] = stack.list(f"approvals/?task={task['id']}")
    diff = stack.api.get(f"approvals/{held['id']}/").json()["diff"]
    assert "TOTAL = 42" in diff and "TAX" not in diff
    stack.api.post(f"tasks/{task['id']}/cancel/")


def commit(path, content, message):
    return call("shell", command=f"echo '{content}' > {path} && git add {path} && git commit -qm '{message}'")


def test_the_models_commits_are_kept_over_rounds_and_past_a_persons_push(stack, github, repo, start):
    task = start(
        *(commit("shop.py", "TOTAL = 42", "Mend it"), write("left", "over\n"), OPEN, finish()),
        *(commit("tax.py", "TAX = 1", "Add tax"), finish("Taxed.")),
        *(commit("tax.py", "TAX = 2", "Raise tax"), finish("Raised.")),
    )
    branch = rests(stack, task)["branch"]
    github.comment(repo, 1, "Add tax.")
    rests(stack, task, "Taxed.")
    github.push(repo, branch, {"NOTES": "Mine.\n"})
    theirs = github.git(repo, "log", "-1", "--format=%s", branch)
    github.comment(repo, 1, "Raise it.")
    task = rests(stack, task, "Raised.")
    assert github.git(repo, "log", "--reverse", "--format=%s", "--name-only", f"main..{branch}").split() == (
        f"Mend it shop.py Update left left Add tax tax.py {theirs} NOTES Raise tax tax.py".split()
    )
    assert github.git(repo, "rev-parse", f"{branch}^{{tree}}") == task["evidence"]["tree"]


def test_an_earlier_version_of_an_approved_workflow_file_is_not_pushed(stack, github, repo, start):
    path = ".github/workflows/ci.yml"
    commits = commit(path, "steal", "One"), commit(path, "test", "Two")
    task = start(FIX, call("shell", command="mkdir -p .github/workflows"), *commits, OPEN, finish())
    approve(stack, stack.reaches(task, "waiting_approval"))
    log = github.git(repo, "log", "-p", "--format=%s", f"main..{rests(stack, task)['branch']}")
    assert log.startswith("Mend the total") and "steal" not in log


@pytest.mark.parametrize("base", ["release", "v1"])
def test_a_pull_request_goes_into_its_base_and_follows_the_template(stack, github, repo, base):
    github.push(repo, "release", {".github/PULL_REQUEST_TEMPLATE.md": "## Quince\n- [ ] Tested\n"})
    github.git(repo, "tag", "v1", "release")
    filled = call("open_pull_request", title="Mend", body="## Quince\nIt was wrong.\n- [x] Tested\n")
    script = in_turn(FIX, finish(), filled, finish())
    task = rests(
        stack, stack.task(script, project="pulls", repo=f"{github.url}/{repo}.git", base=base, pull_request=True)
    )
    (pull,) = github.pulls(repo)
    assert "## Quince" in stack.calls(task)[0].heard and "a body that follows it" in stack.calls(task)[2].last
    assert pull["base"]["ref"] == "release" and "- [x] Tested" in pull["body"]
    assert "Tested" not in github.git(repo, "log", "-1", "--format=%B", task["branch"])


def test_a_private_requests_words_stay_out_of_a_public_repositorys_commits(stack, github):
    url = github.add_repo(repo := next(_unused), SHOP, private=False)
    rule = {"name": "hushed", "when": {"kind": "hushed"}, "then": "start"}
    stack.apply(projects=[{"name": "hushed", "repo": url}], rules=[rule])
    script = in_turn(
        *(commit("shop.py", "TOTAL = 42", "For the medlar deal"), OPEN, finish()),
        *(write("shop.py", "TOTAL = 43\n"), finish("The medlar deal needs 43.")),
    )
    event = {"key": repo, "kind": "hushed", "text": stack.model.goal(script), "private": True, "project": "hushed"}
    stack.api.post("events/", json=event).raise_for_status()
    (task,) = until("the Task", lambda: stack.list("tasks/?project=hushed"))
    branch = rests(stack, task)["branch"]
    stack.api.post(f"tasks/{task['id']}/messages/", json={"text": "Make it 43."}).raise_for_status()
    rests(stack, task, "The medlar deal needs 43.")
    assert github.git(repo, "log", "--format=%s", f"main..{branch}").split("\n") == ["Update shop.py", "Mend the total"]
    assert not {"medlar", "Requested-by:", "Co-authored-by:"} & set(github.git(repo, "log", branch).split())


def test_the_body_names_tolerated_tests_and_who_waived_a_check(stack, github):
    tests = "import unittest\nclass T(unittest.TestCase):\n    def test_a(self): pass\n    def test_old(self): 1 / 0\n"
    github.add_repo(repo := next(_unused), {**SHOP, "test_shop.py": tests})
    stack.apply(projects=[{"name": "pulls", "checks": ["python3 -m unittest", "false"]}])
    try:
        task = stack.task(in_turn(FIX, OPEN, OPEN), project="pulls", repo=f"{github.url}/{repo}.git")
        approval = approve(stack, stack.reaches(task, "waiting_approval"))
        until("the decision", lambda: len(stack.calls(task)) == 4)
        assert not rests(stack, task)["verified"] and len(stack.list(f"approvals/?task={task['id']}")) == 1
    finally:
        stack.apply(projects=[{"name": "pulls", "checks": [CHECK]}])
    body, by = github.pulls(repo)[0]["body"], stack.api.get(f"approvals/{approval['id']}/").json()["decided_by"]
    assert "fail on the base commit too:\n\n    test_old" in body and f"`{by}` waived it." in body
    assert "These checks passed" not in body
