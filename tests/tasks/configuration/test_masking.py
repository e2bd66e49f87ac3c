"""An export holds no secret, and applying it loses none."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from superagent import yaml_files
from tasks.actions.governance import configuration
from tasks.configuration.masking import MARK
from tasks.errors import Invalid
from tasks.models import Project, ToolServer
from tests.channels import apply
from tests.record import person

pytestmark = pytest.mark.django_db

# One that only its place gives away, and one that only its look does.
WORD, RANDOM = "quince", "x7Kp2mQ9vL4nR8sT1wYz"


def exported():
    return yaml_files.read(yaml_files.write(configuration.export(actor=person())), "export")


def assert_hidden_and_kept(secret, **sections):
    apply(**sections)
    document = exported()
    assert secret not in json.dumps(document)
    assert {change.outcome for change in apply(**document)} == {"unchanged"}


@pytest.mark.parametrize(
    "command",
    [
        f"NPM_TOKEN={WORD} npm ci",
        f"export PGPASSWORD='a {WORD}'; psql",
        f"tool --password {WORD}",
        f'tool --api-key="{WORD}"',
        f"npm config set //registry.example/:_authToken {WORD}",
        f"echo '//registry.example/:_authToken={WORD}' > .npmrc",
        f"curl -H 'Authorization: Bearer {WORD}' https://example.org",
        f'curl -H "Authorization: Basic {WORD}" -H "Cookie: a=b; c={WORD}" https://example.org',
        f"curl -H X-Api-Key:{WORD} https://example.org",
        f"curl -u ana:{WORD} https://example.org",
        f"""curl -d '{{"user": "ana", "password": "{WORD}"}}' https://example.org""",
        f"curl 'https://example.org/a?b=c&access_token={WORD}'",
        f"pip install -i https://ana:{WORD}@pypi.example/simple shop",
        f"git clone https://{WORD}@git.example/shop",
        f"psql postgres://shop:p@{WORD}@db/shop",
        f"psql postgres://shop:p/{WORD}@db/shop",
        f"./serve 'shop:{WORD}@tcp(db)/shop' redis://a,redis://:{WORD}@b",
        rf'curl -d "{{\"password\": \"{WORD}\"}}" https://example.org',
        f"PASSWORD='${WORD}' ./run",
        f"redis-cli -u redis://:{WORD}@cache ping",
        f"redis-server --requirepass {WORD}",
        f"redis-cli -a {WORD} ping",
        f"mysql -u root -p{WORD} shop",
        f"docker login -u ana -p {WORD}",
        f"echo {WORD} | docker login --password-stdin",
        f"./unlock {WORD}{RANDOM}",
    ],
)
def test_a_secret_in_a_command_is_not_exported(command):
    project = {
        "name": "shop",
        "setup": command,
        "checks": [command],
        "services": [{"command": command, "ready": command}],
    }
    assert_hidden_and_kept(
        WORD,
        projects=[project],
        tool_servers=[{"name": "logs", "command": command, "env": {"A": "b"}}],
        workflows=[{"name": "flow", "nodes": [{"id": "a", "goal": "Look.", "checks": [command]}]}],
    )
    assert ToolServer.objects.get().secrets == {"env": {"A": "b"}}


@pytest.mark.parametrize(
    ("secret", "sections"),
    [
        (WORD, {"projects": [{"name": "a", "env": {"DB_PASS": WORD, "DATABASE_URL": f"postgres://a:{WORD}@db/a"}}]}),
        ("hunter2", {"projects": [{"name": "a", "env": {"STRIPE": "hunter2"}}]}),
        (WORD, {"projects": [{"name": "a", "repo": f"https://{WORD}@git.example/a.git", "redact": [WORD]}]}),
        ("acme-1234", {"projects": [{"name": "a", "redact": [r"acme-\d+"], "description": "It has acme-1234."}]}),
        ("quince jam", {"projects": [{"name": "a", "env": {"A_KEY": "quince jam"}, "setup": "./open quince jam"}]}),
        (RANDOM, {"channels": [{"name": "a", "kind": "webhook", "url": f"https://hooks.example/T0/{RANDOM}"}]}),
        (WORD, {"channels": [{"name": "a", "kind": "feed", "urls": [f"https://a:{WORD}@x.example/?key={WORD}"]}]}),
        (WORD, {"tool_servers": [{"name": "a", "url": f"https://x.example/?apiKey={WORD}", "headers": {"X": WORD}}]}),
        (RANDOM, {"models": [{"name": "a", "url": f"https://x.example/{RANDOM}/v1", "key": WORD}]}),
        (
            WORD,
            {"rules": [{"name": "a", "then": "start", "when": {"payload": {"token": WORD}}, "input": {"key": WORD}}]},
        ),
        (RANDOM, {"schedules": [{"name": "a", "cron": "@daily", "goal": f"Use {RANDOM}.", "input": [RANDOM]}]}),
        ("hunter2", {"channels": [{"name": "a", "kind": "webhook", "url": "https://hooks.example/hunter2"}]}),
        (WORD, {"roles": [{"name": "a", "tools": {"shell": {"allow": {"command": f"deploy --token {WORD}"}}}}]}),
        ("hunter2", {"roles": [{"name": "a", "instructions": "The password: hunter2"}]}),
        (
            RANDOM,
            {"documents": [{"name": "a", "project": each, "text": f"{each} {RANDOM}"} for each in ("default", "")]},
        ),
    ],
)
def test_a_secret_in_any_other_setting_is_not_exported(secret, sections):
    assert_hidden_and_kept(secret, **sections)


def test_what_is_no_secret_is_exported_as_it_is():
    project = {
        "name": "shop",
        "description": "The key point: it sells [redacted] tea.",
        "repo": "ssh://git@git.example/acme/shop.git",
        "setup": 'mkdir -p out && TOKEN=$NPM_TOKEN npm ci && curl -H "Authorization: Bearer $KEY" http://x/?page=2',
        "checks": ["python3 -B -m pytest -p no:cacheprovider tests/test_e2e.py"],
        "env": {"TZ": "Europe/Berlin", "REGION": "eu-west-1", "PYTHON": "3.10", "API": "http://localhost:8000/v1"},
        "redact": [r"acme-\d+"],
    }
    apply(projects=[project])
    assert {setting: exported()["projects"][1][setting] for setting in project} == project


def test_an_export_can_be_edited_around_its_secrets():
    checks = [f"a --token {WORD}", "b --token pear"]
    apply(projects=[{"name": "shop", "env": {"A_KEY": WORD}, "checks": checks}])
    shop = exported()["projects"][1]
    edited = {"Name": "SHOP", "Env": shop["env"] | {"TZ": "UTC"}, "checks": ["make", *reversed(shop["checks"])]}
    apply(Projects=[edited])
    stored = Project.objects.get(name="shop")
    assert (stored.env, stored.checks) == ({"A_KEY": WORD, "TZ": "UTC"}, ["make", *reversed(checks)])


@pytest.mark.parametrize(
    "entry",
    [
        {"name": "other", "env": {"A_KEY": MARK}},
        {"name": "shop", "env": {"B_KEY": MARK}},
        {"name": "shop", "setup": f"curl https://{MARK}@elsewhere.example/"},
        {"name": "shop", "checks": [f"a --token {MARK}"]},
    ],
)
def test_a_mark_that_stands_for_no_one_stored_secret_is_refused(entry):
    settings = {
        "env": {"A_KEY": WORD},
        "setup": f"curl https://{WORD}@x.example/",
        "checks": ["a --token b", "a --token c"],
    }
    assert_hidden_and_kept(WORD, projects=[{"name": "shop", **settings}])
    with pytest.raises(Invalid, match=r"^In projects > \w+ > .*put the secret there"):
        apply(projects=[entry])


PIECES = st.sampled_from([*" \n'\"=:@/?&$", "token", "https://", "-u", "Bearer", "[redacted]", "${A}", RANDOM, WORD])


@settings(max_examples=40, deadline=None, derandomize=True)
@given(st.lists(PIECES, max_size=20).map("".join))
def test_any_text_outlasts_its_export(text):
    assert_hidden_and_kept(RANDOM, projects=[{"name": "a", "setup": text, "description": text, "env": {"A": text}}])
