"""The product runs its main job however it was installed, and for whomever."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
import tomllib
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx2
import pytest

from tests.scripted_model import call, finish, in_turn
from tests.stack import ROOT, Stack, git, make_repo

UV = shutil.which("uv", path=f"{ROOT / '.venv' / 'bin'}:{os.environ['PATH']}")
SHOP = {"shop.py": "def total(prices):\n    return sum(prices[1:])\n"}
CHECK = "python3 -B -c 'import shop; assert shop.total([20, 22]) == 42'"
NOBODY = 65534


def clone(folder: Path) -> Path:
    """A repository of the working tree, so that uncommitted work is tested too."""
    for name in git(ROOT, "ls-files", "-z", "--cached", "--others", "--exclude-standard").split("\0"):
        if (ROOT / name).is_file():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, folder / name)
    return make_repo(folder, {})


def install(folder: Path, requirement: str | Path) -> list[str]:
    subprocess.run([UV, "venv", "--quiet", "--python", sys.executable, folder], check=True)
    options = ["--quiet", "--compile-bytecode", "--python", folder]
    subprocess.run([UV, "pip", "install", *options, requirement], cwd=folder, check=True)
    return [str(folder / "bin" / "superagent")]


def fixes_the_bug(stack: Stack, repo: Path) -> bool:
    goal = stack.model.goal(in_turn(call("edit_file", path="shop.py", old="prices[1:]", new="prices"), finish()))
    done = stack.cli("run", goal, "--repo", repo, "--check", CHECK, "--json")
    assert done.returncode == 0, done.stderr
    fixed = git(repo, "-c", f"safe.directory={repo}", "show", f"{json.loads(done.stdout)['branch']}:shop.py")
    return "sum(prices)" in fixed


def test_no_dependency_has_the_name_of_one_of_our_packages():
    locked = {package["name"] for package in tomllib.loads((ROOT / "uv.lock").read_text())["package"]}
    assert not locked & {"tasks", "watchdog", "workers"}


@pytest.mark.parametrize("arguments", [["--help"], ["status", "--json"]])
def test_commands_that_scripts_call_in_loops_load_no_heavy_library(arguments):
    command = [sys.executable, "-X", "importtime", "-m", "superagent", *arguments]
    lines = subprocess.run(command, capture_output=True, text=True).stderr.splitlines()
    loaded = {line.rpartition("|")[2].strip() for line in lines}
    assert "click" in loaded
    assert not loaded & {"celery", "django", "httpx2", "openai", "psycopg", "pydantic", "rattler", "rich"}


@pytest.mark.slow
@pytest.mark.timeout(900)
def test_a_wheel_runs_the_main_job_and_serves_the_console(tmp_path):
    subprocess.run([UV, "build", "--quiet", "--out-dir", tmp_path / "dist", clone(tmp_path / "source")], check=True)
    shutil.rmtree(tmp_path / "source")
    stack = Stack(tmp_path)
    stack.command = install(tmp_path / "venv", *(tmp_path / "dist").glob("*.whl"))
    with stack:
        assert fixes_the_bug(stack, make_repo(tmp_path / "shop", SHOP))
        for path in ("/admin/login/", "/static/unfold/css/styles.css"):
            assert httpx2.get(stack.url + path, trust_env=False).status_code == 200
        chinese = httpx2.get(f"{stack.url}/admin/login/", headers={"Accept-Language": "zh-CN"}, trust_env=False)
        assert "欢迎回到" in chinese.text
        assert stack.cli("doctor").returncode == 0


@pytest.mark.slow
@pytest.mark.timeout(900)
def test_an_install_from_a_git_url_runs_the_main_job(tmp_path):
    stack = Stack(tmp_path)
    try:
        stack.command = install(tmp_path / "venv", f"git+{clone(tmp_path / 'source').as_uri()}")
        shutil.rmtree(tmp_path / "source")
        assert fixes_the_bug(stack, make_repo(tmp_path / "shop", SHOP))
    finally:
        stack.close()


@pytest.mark.slow
@pytest.mark.timeout(900)
def test_a_fresh_clone_runs_the_main_job_for_a_normal_user():
    # pytest's own folders are closed to other users.
    with tempfile.TemporaryDirectory(prefix="superagent-user-") as name:
        folder = Path(name)
        source, repo = clone(folder / "my clone"), make_repo(folder / "shop", SHOP)
        stack = Stack(folder, HOME=name, SUPERAGENT_CACHE=str(folder / "cache"))
        stack.command = [str(source / "scripts" / "run")]
        try:
            if os.geteuid() == 0:
                user = [shutil.which("setpriv"), f"--reuid={NOBODY}", f"--regid={NOBODY}", "--clear-groups"]
                stack.command[:0] = user
                stack.environment["PATH"] = os.defpath  # root's own Python may be out of reach
                if subprocess.run([*user, "python3", "-c", "import tomllib"], env=stack.environment).returncode:
                    pytest.skip("a normal user has no Python 3.11 here")
                subprocess.run(["chown", "-R", f"{NOBODY}:{NOBODY}", folder], check=True)
            with ThreadPoolExecutor() as pool:
                first_uses = list(pool.map(stack.cli, ["--version"] * 2))
            assert [done.stdout.split()[:1] for done in first_uses] == [["superagent"]] * 2, first_uses
            assert sum("Setting up" in done.stderr for done in first_uses) == 1
            assert fixes_the_bug(stack, repo)
        finally:
            stack.close()
