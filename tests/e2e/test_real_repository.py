"""A repository in Python and Node whose tests need PostgreSQL, with real packages and a lent toolchain."""

import json
import shutil
import subprocess
import sys

import pytest

from superagent.stack import programs
from superagent.stack.home import cache_folder
from tests.scripted_model import call, finish, in_turn
from tests.stack import git, make_repo

pytestmark = [pytest.mark.slow, pytest.mark.timeout(900)]

FILES = {
    ".gitignore": ".venv\nnode_modules\n*.egg-info\npackage-lock.json\n",
    "pyproject.toml": '[project]\nname = "shop"\nversion = "1"\n',
    "package.json": json.dumps({"name": "shop", "private": True, "dependencies": {"pg": "8"}}),
    "src/shop/__init__.py": "QUERY = 'SELECT 20 - 22'\n",
    "query.js": "module.exports = 'SELECT 20 - 22 AS total'\n",
    "test_shop.py": "import psycopg, shop\n\ndef test_total():\n"
    "    assert psycopg.connect().execute(shop.QUERY).fetchone() == (42,)\n",
    "shop.test.js": "require('node:test')('total', async (t) => {\n"
    "  const db = new (require('pg').Client)(); await db.connect(); t.after(() => db.end())\n"
    "  require('node:assert').equal((await db.query(require('./query'))).rows[0].total, 42)\n})\n",
}
PACKAGES = "pip install -q pytest 'psycopg[binary]' -e . && npm install --no-audit --no-fund"
FIX = call("shell", command="sed -i 's/20 - 22/20 + 22/' query.js src/shop/__init__.py")


@pytest.fixture
def path():
    """A caller's PATH, with Python, Node and PostgreSQL on it."""
    cache = cache_folder()
    node = shutil.which("node") or programs.install(cache, "nodejs", ["nodejs"]) / "bin/node"
    postgres = programs.postgres(cache)
    return [sys.base_prefix + "/bin", str(node).rpartition("/")[0], str(postgres), "/usr/bin", "/bin"]


def run(stack, repo, path, **project):
    service = "initdb -A trust -U shop /tmp/db && exec postgres -D /tmp/db -k /tmp -c fsync=off"
    project |= {
        "name": repo.name,
        "repo": repo,
        "env": {"PGHOST": "127.0.0.1", "PGUSER": "shop", "PGDATABASE": "postgres"},
        "services": [{"command": service, "ready": "pg_isready"}],
    }
    stack.apply(projects=[project])
    goal = stack.model.goal(in_turn(FIX, call("wait", seconds=0), finish("Fixed both queries.")))
    prefix = str(programs.postgres(cache_folder()).parent)  # A downloaded PostgreSQL needs more than its programs.
    done = stack.cli("run", goal, "--project", repo.name, "--json", PATH=":".join(path), CONDA_PREFIX=prefix)
    assert done.returncode == 0, done.stderr
    task = json.loads(done.stdout)
    assert [(c["before"]["exit_code"], c["after"]["exit_code"]) for c in task["evidence"]["checks"]] == [(1, 0)] * 2
    assert all("-2" in check["before"]["output"] for check in task["evidence"]["checks"]), "it failed for another cause"
    assert git(repo, "diff", "--name-only", "main", task["branch"]) == "query.js\nsrc/shop/__init__.py"


def test_its_tests_run_on_the_callers_venv_and_node_modules(stack, tmp_path, path):
    repo = make_repo(tmp_path / "lent", FILES)
    install = f"export PATH={':'.join(path)}; python3 -m venv .venv && . .venv/bin/activate && {PACKAGES}"
    subprocess.run(["sh", "-c", install], cwd=repo, check=True)
    run(stack, repo, [f"{repo}/.venv/bin", *path], checks=["python -m pytest -q", "node --test shop.test.js"])


def test_its_tests_run_on_what_setup_installs(stack, tmp_path, path):
    setup = f"python3 -m venv .venv && . .venv/bin/activate && {PACKAGES}"
    checks = [".venv/bin/python -m pytest -q", "node --test shop.test.js"]
    run(stack, make_repo(tmp_path / "set-up", FILES), path, setup=setup, checks=checks)
