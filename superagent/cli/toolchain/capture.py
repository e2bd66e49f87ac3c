"""Records the caller's toolchain, so that commands in the sandbox find the same programs as this shell."""

import os
import shutil
from pathlib import Path

from superagent.cli.client import Client, Json
from superagent.cli.toolchain import interpreters
from superagent.cli.toolchain.checkout import Checkout
from superagent.cli.toolchain.shared_folders import SharedFolders, is_system

# Variables that name an installation. No others are passed on, because they may contain secrets.
_PREFIX_VARIABLES = ("VIRTUAL_ENV", "CONDA_PREFIX", "JAVA_HOME", "GOROOT")


def add_toolchain(client: Client, request: Json, checkout: Checkout | None) -> Checkout | None:
    """Add the toolchain to a new Task's request. Return the Task's checkout, which may be its Project's."""
    name = (request["project"] or "default").lower()
    project: Json = next((row for row in client.get("configuration/")["projects"] if row["name"].lower() == name), {})
    if not request["repo"] and project.get("repo", "").startswith("/"):
        checkout = Checkout.open(project["repo"])
        request["repo"] = str(checkout.path)
    request["toolchain"] = record(checkout, has_setup=bool(request["setup"] or project.get("setup")))
    return checkout


def record(checkout: Checkout | None, *, has_setup: bool) -> Json:
    """Describe the toolchain. With a setup command, the checkout's dependencies are left out, as setup builds them."""
    checkout = checkout if checkout and not checkout.bare else None
    here = checkout.path if checkout else Path.cwd()
    shared = SharedFolders(checkout, within_checkout=not has_setup)
    path = _search_path(here)
    env = {name: os.environ[name] for name in _PREFIX_VARIABLES if os.environ.get(name, "").startswith("/")}
    for folder in path:
        shared.add(folder)
    for name, prefix in env.items():
        shared.add_prefix(Path(prefix), activated=name in ("VIRTUAL_ENV", "CONDA_PREFIX"))

    pythons = [found for name in ("python", "python3") if (found := _python(name, path, here))]
    for python in pythons:
        env |= _lend_python(python, shared)
    if node := _which("node", path):
        shared.add_program(Path(node))
    if _which("cargo", path):
        env |= _lend_rust(shared)
    imports: list[str] = []
    if checkout:
        _lend_dependencies(checkout, shared)
        # A check may use a virtual environment that is not activated.
        inside = [Path(folder, "bin") for folder in shared.folders() if checkout.path in Path(folder).parents]
        for found in (*pythons[:1], *(_python("python", [folder], here) for folder in inside)):
            imports += _imports(found, checkout.path) if found else []
    imports = list(dict.fromkeys(imports))
    return {"path": [str(folder) for folder in path], "lend": shared.folders(), "env": env, "imports": imports}


def _search_path(here: Path) -> list[Path]:
    folders: list[Path] = []
    for entry in os.get_exec_path():
        if entry.startswith("/") and os.path.isdir(entry):  # noqa: PTH112  Path.is_dir can raise PermissionError
            folder = Path(os.path.normpath(entry))
            is_shims = folder.name == "shims" or folder.parent.name == ".volta"
            folders += _resolve_shims(folder, here) if is_shims else [folder]
    return list(dict.fromkeys(folders))


def _resolve_shims(shims: Path, here: Path) -> list[Path]:
    """Find the real programs behind a version manager's shims, which need a home folder that a sandbox lacks."""
    real = [Path(found.executable) for name in ("python", "python3") if (found := _python(name, [shims], here))]
    if (shim := _which("node", [shims])) and (node := interpreters.node(shim, here)):
        real.append(node)
    # If a shim falls back to the system's program, keep that program's later place on PATH.
    later = {Path(entry) for entry in os.get_exec_path()}
    return [program.parent for program in real if not (is_system(program) and program.parent in later)]


def _which(name: str, path: list[Path]) -> str | None:
    return shutil.which(name, path=os.pathsep.join(map(str, path)))


def _python(name: str, path: list[Path], here: Path) -> interpreters.Python | None:
    program = _which(name, path)
    return interpreters.python(program, here) if program else None


def _lend_python(python: interpreters.Python, shared: SharedFolders) -> dict[str, str]:
    shared.add_program(Path(python.executable))
    for prefix in python.prefixes:
        # A virtual environment whose Python is first on PATH is as good as activated.
        shared.add_prefix(Path(prefix), activated=True)
    if not python.user_site:
        return {}
    shared.add(Path(python.user_site))
    return {"PYTHONUSERBASE": python.user_base}


def _lend_rust(shared: SharedFolders) -> dict[str, str]:
    rustup = Path(os.environ.get("RUSTUP_HOME") or Path.home() / ".rustup").absolute()
    if not (rustup / "toolchains").is_dir():
        return {}
    shared.add(rustup)
    chosen = {"RUSTUP_TOOLCHAIN": toolchain} if (toolchain := os.environ.get("RUSTUP_TOOLCHAIN")) else {}
    return {"RUSTUP_HOME": str(rustup), **chosen}


def _lend_dependencies(checkout: Checkout, shared: SharedFolders) -> None:
    for folder in checkout.ignored():
        if folder.name == "node_modules":
            shared.add(folder)
        elif os.path.isfile(folder / "pyvenv.cfg"):  # noqa: PTH113  Path.is_file can raise PermissionError
            shared.add(folder)
            shared.add_program(folder / "bin/python")
    for folder in checkout.submodules():
        shared.add_submodule(folder)


def _imports(python: interpreters.Python, repo: Path) -> list[str]:
    """List the folders of the repository's own code from which this Python imports."""
    installed = [prefix for prefix in (Path(name).resolve() for name in python.prefixes) if repo in prefix.parents]
    folders = [Path(entry).resolve() for entry in python.imports]
    own = [
        folder for folder in folders if folder.is_relative_to(repo) and not any(map(folder.is_relative_to, installed))
    ]
    return [str(folder.relative_to(repo)) for folder in own]
