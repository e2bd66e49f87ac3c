from functools import partial
from types import SimpleNamespace

import pytest
from django.contrib.auth.models import User

from tasks.actions.execution import refused_hosts
from tasks.actions.governance import configuration
from tasks.errors import Invalid
from tasks.models import AuditEntry, Project, Role, Task
from tests.record import new_task, person
from tests.stack import git, make_repo
from workers.git.mirrors import Mirror
from workers.run_state import Files
from workers.tools import registry
from workers.workspace import trust


def apply(**document):
    configuration.apply(document, tools=registry.names(), actor=person())


@pytest.fixture
def repo(tmp_path, settings):
    settings.REPOSITORY_CACHE = tmp_path / "mirrors"
    repo = make_repo(tmp_path / "repo", {"a": "1"})
    git(repo, "commit", "--allow-empty", "--message=Later")
    git(repo, "branch", "stranger", git(repo, "commit-tree", "-p", "HEAD", "-m", "Theirs", "HEAD^{tree}"))
    return repo


@pytest.mark.parametrize(
    ("base", "fields", "base_step", "expected"),
    [
        ("main", {}, 1, True),
        ("stranger", {}, 5, False),
        ("stranger", {"parent_id": "a"}, 1, False),
        ("stranger", {"follows_id": "a"}, 1, False),
        ("stranger", {"retry_of_id": "a"}, 1, False),
        ("stranger", {"base": "stranger", "created_by": User(id=1)}, 1, False),
        ("stranger", {"base": "stranger", "created_by": User(id=1, is_superuser=True)}, 1, True),
        ("main~", {"parent_id": "a"}, 1, True),
        ("main", {}, 5, True),
    ],
)
def test_a_base_is_trusted_if_it_is_the_projects_or_an_admin_chose_it(repo, base, fields, base_step, expected):
    task = Task(repo=str(repo), base_commit=git(repo, "rev-parse", base), project=Project(id=1), **fields)
    state = SimpleNamespace(files=Files("base", base_step))
    assert trust.has_trusted_base(task, state, Mirror(task.repo)) == expected


def test_a_task_has_the_least_network_of_its_ancestors_and_a_speculative_one_none(db):
    apply(roles=[{"name": str(each), "network": each} for each in (False, "Packages", True)])
    none, packages, public = (Role.objects.get(name=name) for name in ("False", "Packages", "True"))
    task = partial(Task, project=Project.objects.get())
    assert task(role=public, bounds=[public.id]).network is True
    assert task(role=public, bounds=[packages.id, public.id]).network == "packages"
    assert task(role=packages, bounds=[none.id]).network is task(role=public, speculative=True).network is False
    assert not packages.may_reach_out("fetch")
    exported = {role["name"]: role["network"] for role in configuration.export(actor=person())["roles"]}
    assert (exported["False"], exported["Packages"], exported["True"]) == (False, "packages", True)


def test_the_default_role_reaches_the_registries_only_where_setup_does_and_until_it_is_given_no_network(db):
    def network(**fields):
        return Task(role=Role.objects.get(name="coder"), project=Project.objects.get(), **fields).network

    assert (network(), network(setup="npm ci"), network(setup="npm ci", speculative=True)) == (False, "packages", False)
    apply(**configuration.export(actor=person()))
    assert network(setup="npm ci") == "packages"
    apply(roles=[{"name": "coder", "network": False}])
    assert network(setup="npm ci") is False


def test_a_refused_host_is_recorded_once_and_shown_on_the_tasks_page(admin_client):
    task = new_task()
    for _ in range(2):
        told = refused_hosts.note(task.id, [refused_hosts.Blocked("db.test:5432", "private")], "Failed.\n")
    assert told.startswith("Failed.\n[The sandbox refused db.test:5432")
    assert AuditEntry.objects.filter(action="network.refused").count() == 1
    assert "add db.test:5432 to the Project" in admin_client.get(f"/admin/tasks/task/{task.id}/change/").text


def test_hosts_are_read_as_people_type_them(db):
    typed = ["NPM.Acme.internal.", "https://npm.acme.internal/path", "10.0.0.7:5432", "FD00::7", "[::1]:80", "bü.test"]
    apply(projects=[{"name": "shop", "hosts": typed}])
    assert Project.objects.get(name="shop").hosts == [
        *("npm.acme.internal", "npm.acme.internal:443", "10.0.0.7:5432", "[fd00::7]", "[::1]:80", "xn--b-eha.test")
    ]


@pytest.mark.parametrize("host", ["", "*.acme.test", "10.0.0.0/8", "a:0", "a:70000", "a b", "10.0.0", "me:quince@a"])
def test_what_is_not_one_host_is_refused(db, host):
    with pytest.raises(Invalid, match=r"hosts > entry 1: .*give (one|a) host") as refusal:
        apply(projects=[{"name": "shop", "hosts": [host]}])
    assert "quince" not in str(refusal.value)
