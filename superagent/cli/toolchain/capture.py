"""Records the caller's toolchain, so that commands in the sandbox find the same programs as this shell."""

import os
import shutil
from collections.abc import Iterable
from pathlib import Path

from superagent.cli.client import Json
from superagent.cli.toolchain import interpreters
from superagent.cli.toolchain.checkout import Checkout
from superagent.cli.toolchain.shared_folders import SharedFolders, is_system

# Variables that name an installation. No others are passed on, because they may contain secrets.
_PREFIX_VARIABLES = ("VIRTUAL_ENV", "CONDA_PREFIX", "JAVA_HOME", "GOROOT")
_MANAGERS = ("uv", "poetry", "pnpm", "yarn", "bun", "mvn")
# Each may be a link or a script whose installation is elsewhere than its folder of PATH.
_PROGRAMS = (*_MANAGERS, "node", "npm", "go", "java")


def for_project(checkout: Checkout) -> Json:
    """Describe the toolchain for a Project to keep. Its setup builds the environment, so no activated one is in it."""
    shared = SharedFolders(checkout, within_checkout=False)
    whole = _search_path(checkout.path)
    path = [folder for folder in whole if not folder.is_relative_to(checkout.path)]
    # A virtual environment may have package managers, but its Python and its packages must not stand in for setup's.
    virtual = [folder for folder in path if os.path.isfile(folder.parent / "pyvenv.cfg")]  # noqa: PTH113  Path.is_file can raise
    plain = [folder for folder in path if folder not in virtual]
    path = [
        *plain,
        *(folder for folder in virtual if any(_which(n, [folder]) and not _which(n, plain) for n in _MANAGERS)),
    ]
    pythons = [_which("python3", whole), _uv_python(checkout, path)]
    if (first := pythons[0]) and Path(first).parent not in plain and not is_system(real := Path(first).resolve()):
        path.insert(0, real.parent)
    if pythons[1] and not is_system(Path(pythons[1]).resolve()):
        path.append(Path(pythons[1]).parent)
        shared.add_program(Path(pythons[1]))
    path = list(dict.fromkeys(path))
    env = _lend_programs(path, checkout.path, shared, ("JAVA_HOME", "GOROOT"))
    return {"path": [str(folder) for folder in path], "lend": shared.folders(), "env": env}


def programs(toolchain: Json) -> set[str]:
    """List the package managers that a sandbox finds with this toolchain. Corepack's would need a download first."""
    found = {name: _which(name, [Path(folder) for folder in toolchain.get("path", ())]) for name in _MANAGERS}
    return {name for name, program in found.items() if program and "corepack" not in Path(program).resolve().parts}


def _uv_python(checkout: Checkout, path: list[Path]) -> str:
    """Find the Python that uv would choose, which may be one that it installed outside PATH."""
    uv = _which("uv", path) if (checkout.path / "uv.lock").exists() else None
    return interpreters.last_line([uv, "python", "find", "--system"], checkout.path) if uv else ""


def record(checkout: Checkout | None, *, has_setup: bool) -> Json:
    """Describe the toolchain. With a setup command, the checkout's dependencies are left out, as setup builds them."""
    checkout = checkout if checkout and not checkout.bare else None
    here = checkout.path if checkout else Path.cwd()
    shared = SharedFolders(checkout, within_checkout=not has_setup)
    path = _search_path(here)
    env = _lend_programs(path, here, shared, _PREFIX_VARIABLES)
    imports: list[str] = []
    if checkout:
        _lend_dependencies(checkout, shared)
        # A check may use a virtual environment that is not activated.
        inside = [Path(folder, "bin") for folder in shared.folders() if checkout.path in Path(folder).parents]
        first = _python("python", path, here) or _python("python3", path, here)
        for found in (first, *(_python("python", [folder], here) for folder in inside)):
            imports += _imports(found, checkout.path) if found else []
    imports = list(dict.fromkeys(imports))
    return {"path": [str(folder) for folder in path], "lend": shared.folders(), "env": env, "imports": imports}


def _lend_programs(path: list[Path], here: Path, shared: SharedFolders, variables: Iterable[str]) -> dict[str, str]:
    """Lend the folders of PATH and the installations behind their programs. Return the variables that these need."""
    env = {name: os.environ[name] for name in variables if os.environ.get(name, "").startswith("/")}
    for folder in path:
        shared.add(folder)
    for name, prefix in env.items():
        shared.add_prefix(Path(prefix), activated=name in ("VIRTUAL_ENV", "CONDA_PREFIX"))
    for name in ("python", "python3"):
        if python := _python(name, path, here):
            env |= _lend_python(python, shared)
    for program in filter(None, (_which(name, path) for name in _PROGRAMS)):
        shared.add_program(Path(program))
        if interpreter := interpreters.of_script(Path(program)):
            shared.add_program(interpreter)
    if _which("cargo", path):
        env |= _lend_rust(shared)
    return env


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
    # asdf and mise have shims for every language, and each tells where its program is.
    if (manager := shutil.which(shims.parent.name.lstrip("."))) and Path(manager).name in ("asdf", "mise"):
        told = (interpreters.last_line([manager, "which", name], here) for name in _PROGRAMS if (shims / name).exists())
        real += [Path(program) for program in told if program.startswith("/")]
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


def _imports(python: interpreters.Python, repo: Path) -> list[str]:
    """List the folders of the repository's own code from which this Python imports."""
    installed = [prefix for prefix in (Path(name).resolve() for name in python.prefixes) if repo in prefix.parents]
    folders = [Path(entry).resolve() for entry in python.imports]
    own = [
        folder for folder in folders if folder.is_relative_to(repo) and not any(map(folder.is_relative_to, installed))
    ]
    return [str(folder.relative_to(repo)) for folder in own]
