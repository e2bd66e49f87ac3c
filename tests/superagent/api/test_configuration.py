import pytest

from tasks.models import AuditEntry, Project, Role


def outcomes(response):
    assert response.status_code == 200, response.content
    return [change["outcome"] for change in response.json()["changes"]]


def test_only_what_is_named_changes_and_a_repeat_changes_nothing(api):
    assert outcomes(api.send("configuration/", {"projects": [{"name": "shop", "setup": "make"}]})) == ["created"]
    created = Project.objects.get(name="shop")
    second = {"projects": [{"name": "SHOP", "checks": "make test"}]}
    assert outcomes(api.send("configuration/", second)) == ["changed"]
    changed = Project.objects.get(name="shop")
    assert (changed.setup, changed.checks, changed.updated_at > created.updated_at) == ("make", ["make test"], True)
    assert outcomes(api.send("configuration/", second)) == ["unchanged"]
    assert Project.objects.get(name="shop").updated_at == changed.updated_at


def test_values_are_read_as_people_type_them(api):
    project = {
        "Name": "shop",
        "Memory-MB": "512",
        "isolation": "Bubblewrap",
        "env": {"PORT": 5432, "Debug": True, "EMPTY": None},
        "services": ["redis-server", {"Command": "postgres", "ready": "pg_isready"}],
    }
    role = {"name": "reader", "network": "Yes", "tools": {"Read_File": "ALLOW"}}
    assert outcomes(api.send("configuration/", {"PROJECTS": [project], "roles": [role]})) == ["created"] * 2
    shop, reader = Project.objects.get(name="shop"), Role.objects.get(name="reader")
    assert (shop.memory_mb, shop.isolation) == (512, "bubblewrap")
    assert shop.env == {"PORT": "5432", "Debug": "true", "EMPTY": ""}
    assert shop.services == [{"command": "redis-server", "ready": ""}, {"command": "postgres", "ready": "pg_isready"}]
    assert (reader.network, reader.tools) == (True, {"read_file": "allow"})


def test_a_key_with_no_value_returns_to_its_default(api):
    api.send("configuration/", {"roles": [{"name": "coder", "tools": {"shell": "deny"}, "capability": "gpu"}]})
    api.send("configuration/", {"roles": [{"name": "coder", "tools": None, "capability": None}]})
    assert Role.objects.values_list("tools", "capability").get() == (None, "code")


@pytest.mark.parametrize(
    ("wrong", "sentence"),
    [
        ({"role": []}, "At the top of the configuration: there is no section 'role'; did you mean 'roles'?"),
        ({"roles": {"name": "a"}}, "In roles: this must be a list, not a mapping."),
        ({"roles": [{"model": "m"}]}, "In roles > entry 1 > name: this is required."),
        ({"roles": [{"name": "a"}, {"name": "A"}]}, "In roles: the name 'A' is given twice."),
        ({"roles": [{"name": "a", "Name": "b"}]}, "In roles > b: the setting 'name' is given twice."),
        ({"roles": [{"name": "a", "modle": ""}]}, "In roles > a: there is no setting 'modle'; did you mean 'model'?"),
        ({"roles": [{"name": "a", "network": "2"}]}, "In roles > a > network: this must be true or false, not '2'."),
        (
            {"roles": [{"name": "a", "tools": {"shel": "allow"}}]},
            "In roles > a > tools: there is no tool 'shel'; did you mean 'shell'?",
        ),
        (
            {"roles": [{"name": "a", "tools": {"shell": "alow"}}]},
            "In roles > a > tools > shell: there is no choice 'alow'; did you mean 'allow'?",
        ),
        (
            {"projects": [{"name": "a", "repo": "--upload-pack=x"}]},
            "In projects > a > repo: this must be a git URL or an absolute path.",
        ),
        (
            {"projects": [{"name": "a", "checks": ["true", " "]}]},
            "In projects > a > checks > entry 2: the command is empty.",
        ),
    ],
)
def test_a_mistake_is_named_with_its_place_and_nothing_is_applied(api, wrong, sentence):
    response = api.send("configuration/", {"projects": [{"name": "fine"}], **wrong})
    assert (response.status_code, response.json()) == (400, {"detail": sentence})
    assert not Project.objects.filter(name="fine").exists()


def test_a_change_is_audited_without_what_may_be_secret(api):
    api.send("configuration/", {"projects": [{"name": "default", "env": {"KEY": "tangerine"}, "processes": 64}]})
    entry = AuditEntry.objects.get(action="project.changed")
    assert (entry.actor, entry.detail["settings"]) == ("root", {"env": "(not recorded)", "processes": 64})


def test_only_an_admin_reads_or_changes_it(anas_api):
    assert (anas_api.read("configuration/").status_code, anas_api.send("configuration/", {}).status_code) == (403, 403)


def test_a_name_is_the_same_however_its_accents_are_encoded(api):
    applied = [api.send("configuration/", {"projects": [{"name": name}]}) for name in ("cafe\u0301", "caf\xe9")]
    assert [outcomes(response) for response in applied] == [["created"], ["unchanged"]]
