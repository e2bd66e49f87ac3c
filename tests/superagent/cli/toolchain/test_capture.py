import os
import shutil
import sys
import venv
from pathlib import Path

import pytest

from superagent.cli.toolchain import capture
from superagent.cli.toolchain.checkout import Checkout
from tests.stack import make_repo


@pytest.fixture
def home(tmp_path, monkeypatch):
    """A caller with a home of their own, and only git and the system's programs on PATH."""
    home = tmp_path / "home"
    home.mkdir()
    monkeypatch.setenv("HOME", str(home))
    monkeypatch.setenv("PATH", f"{Path(shutil.which('git')).parent}:/usr/bin:/bin")
    for name in ("VIRTUAL_ENV", "CONDA_PREFIX", "JAVA_HOME", "GOROOT", "RUSTUP_HOME", "PYTHONPATH", "PYTHONUSERBASE"):
        monkeypatch.delenv(name, raising=False)
    return home


@pytest.fixture
def repo(home):
    files = {
        ".gitignore": ".venv\nnode_modules\ndist\n",
        "src/shop.py": "",
        "bin/tool": "",
        "json.py": "raise Exception",
    }
    return make_repo(home / "my shop", files)


@pytest.fixture
def on_path(monkeypatch):
    return lambda *folders: monkeypatch.setenv("PATH", ":".join([*map(str, folders), os.environ["PATH"]]))


def record(repo, *, has_setup=False):
    return capture.record(Checkout.open(str(repo)), has_setup=has_setup)


def lent_under(folder, recorded):
    return {str(Path(path).relative_to(folder)) for path in recorded["lend"] if Path(path).is_relative_to(folder)}


def program(path, script=""):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!/bin/sh\n{script}\n")
    path.chmod(0o755)
    return path


def test_a_projects_toolchain_has_the_package_managers_and_no_activated_environment(home, repo, on_path, monkeypatch):
    for folder in (repo / ".venv", home / "other", home / ".local/share/pipx/venvs/poetry"):
        environment(folder)
    (home / ".local/bin").mkdir()
    (home / ".local/bin/poetry").symlink_to(program(home / ".local/share/pipx/venvs/poetry/bin/poetry"))
    on_path(repo / ".venv/bin", home / "other/bin", home / ".local/bin")
    monkeypatch.setenv("VIRTUAL_ENV", str(repo / ".venv"))
    kept = capture.for_project(Checkout.open(str(repo)))
    assert lent_under(home, kept) == {".local/bin", ".local/share/pipx/venvs/poetry"}
    assert "VIRTUAL_ENV" not in kept["env"] and "poetry" in capture.programs(kept)


def environment(folder):
    venv.create(folder, symlinks=True)
    return next(folder.glob("lib/*/site-packages"))


def test_an_activated_environment_is_lent_and_its_editable_install_is_found(repo, on_path, monkeypatch):
    (environment(repo / ".venv") / "shop.pth").write_text(f"{repo}/src\n")
    on_path(repo / ".venv/bin")
    monkeypatch.setenv("VIRTUAL_ENV", f"{repo}/.venv")
    monkeypatch.setenv("OPENAI_API_KEY", "tangerine")
    recorded = record(repo)
    assert (recorded["path"][0], recorded["env"]) == (f"{repo}/.venv/bin", {"VIRTUAL_ENV": f"{repo}/.venv"})
    assert (lent_under(repo, recorded), recorded["imports"]) == ({".venv"}, ["src"])


def test_the_python_that_an_environment_was_made_from_is_lent(repo, home, on_path):
    # The real one may be in /usr or /opt, which are never lent. Python finds its base by `home` in pyvenv.cfg.
    base = home / "pythons/3"
    (base / "bin").mkdir(parents=True)
    (base / sys.platlibdir).symlink_to(Path(sys.base_prefix, sys.platlibdir))
    environment(repo / ".venv")
    (repo / ".venv/pyvenv.cfg").write_text(f"home = {base}/bin\n")
    on_path(repo / ".venv/bin")
    assert lent_under(home, record(repo)) == {"my shop/.venv", "pythons/3"}


def test_an_editable_install_by_a_finder_is_found(repo, home, on_path):
    packages = environment(home / "env")
    (packages / "__editable___shop_finder.py").write_text(f"MAPPING = {{'shop': '{repo}/src/shop'}}")
    (packages / "shop.pth").write_text("import __editable___shop_finder\n")
    on_path(home / "env/bin")
    assert record(repo)["imports"] == ["src"]


def test_ignored_dependencies_are_lent_unless_setup_builds_them(repo, home, on_path):
    for folder in ("node_modules/.bin", "web/app/node_modules/left-pad", "dist"):
        program(repo / folder / "file")
    environment(repo / "tools/env")
    (repo / "tools/env/.gitignore").write_text("*")
    on_path(repo / "node_modules/.bin")
    assert lent_under(repo, record(repo)) == {"node_modules", "web/app/node_modules", "tools/env"}
    assert lent_under(repo, record(repo, has_setup=True)) == set()
    on_path(repo / "tools/env/bin")
    assert lent_under(repo, record(repo, has_setup=True)) == {"tools/env"}


def test_neither_the_repository_nor_a_home_is_ever_lent(repo, home, on_path):
    (home / "link").symlink_to(home)
    on_path(repo, repo / "bin", home, home / "link", home.parent, "/", "relative", "", home / "missing")
    recorded = record(repo)
    assert recorded["lend"] == []
    assert f"{repo}/bin" in recorded["path"] and not {"relative", "", f"{home}/missing"} & set(recorded["path"])


def test_a_prefix_that_holds_private_things_lends_only_programs_and_libraries(repo, home, on_path):
    on_path(program(home / ".local/bin/node").parent)
    (home / ".local/lib").mkdir()
    assert lent_under(home, record(repo)) == {".local/bin", ".local/lib"}


def test_shims_give_way_to_the_programs_that_they_choose_in_the_repository(repo, home, on_path):
    environment(home / "versions/python")
    node = program(home / "versions/node/bin/node")
    program(home / "shims/python3", f'[ -e src/shop.py ] && exec "{home}/versions/python/bin/python" "$@"')
    program(home / "shims/python", "exit 127")
    program(home / "shims/node", f'echo "{node}"')
    on_path(home / "shims")
    recorded = record(repo)
    assert recorded["path"][:2] == [f"{home}/versions/python/bin", str(node.parent)]
    assert lent_under(home, recorded) == {"versions/python", "versions/node"}


def test_each_folder_that_a_python_link_passes_through_is_lent(repo, home):
    environment(repo / ".venv")
    (home / "alias/bin").mkdir(parents=True)
    (home / "alias/bin/python").symlink_to(program(home / "real/bin/python"))
    (repo / ".venv/bin/python").unlink()
    (repo / ".venv/bin/python").symlink_to(home / "alias/bin/python")
    assert lent_under(home, record(repo)) == {"alias", "real", "my shop/.venv"}


def test_rust_is_lent_without_cargos_credentials_also_with_no_repository(home, on_path):
    on_path(program(home / ".cargo/bin/cargo").parent)
    (home / ".rustup/toolchains").mkdir(parents=True)
    recorded = capture.record(None, has_setup=False)
    assert (lent_under(home, recorded), recorded["env"]) == (
        {".cargo/bin", ".rustup"},
        {"RUSTUP_HOME": f"{home}/.rustup"},
    )
