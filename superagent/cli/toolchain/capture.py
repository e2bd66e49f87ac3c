"""Recording the caller's toolchain, so that commands in the sandbox find what they would find in this shell."""

import os
import shutil
from pathlib import Path

from superagent.cli.client import Json
from superagent.cli.toolchain import interpreters
from superagent.cli.toolchain.checkout import Checkout
from superagent.cli.toolchain.shared_folders import Loan, is_system

# Variables that name an installation. Nothing else is passed on, as any other may hold a secret.
_PREFIX_VARIABLES = ("VIRTUAL_ENV", "CONDA_PREFIX", "JAVA_HOME", "GOROOT")


def record(checkout: Checkout | None, *, has_setup: bool) -> Json:
    """With a setup command, the checkout's own dependencies stay behind, since setup builds them anew."""
    checkout = checkout if checkout and not checkout.bare else None
    here = checkout.path if checkout else Path.cwd()
    loan = Loan(checkout, within_checkout=not has_setup)
    path = _search_path(here)
    env = {name: os.environ[name] for name in _PREFIX_VARIABLES if os.environ.get(name, "").startswith("/")}
    for folder in path:
        loan.add(folder)
    for name, prefix in env.items():
        loan.add_prefix(Path(prefix), activated=name in ("VIRTUAL_ENV", "CONDA_PREFIX"))

    pythons = [found for name in ("python", "python3") if (found := _python(name, path, here))]
    for python in pythons:
        env |= _lend_python(python, loan)
    if node := _which("node", path):
        loan.add_program(Path(node))
    if _which("cargo", path):
        env |= _lend_rust(loan)
    if checkout:
        _lend_dependencies(checkout, loan)

    imports: list[str] = []
    if checkout:
        # A check may name a virtual environment that is not activated.
        lent = (
            _python("python", [Path(folder, "bin")], here)
            for folder in loan.folders()
            if checkout.path in Path(folder).parents
        )
        imports = list(
            dict.fromkeys(
                found for python in (*pythons[:1], *lent) if python for found in _imports(python, checkout.path)
            )
        )
    return {"path": [str(folder) for folder in path], "lend": loan.folders(), "env": env, "imports": imports}


def _search_path(here: Path) -> list[Path]:
    folders: list[Path] = []
    for entry in os.get_exec_path():
        if entry.startswith("/") and os.path.isdir(entry):  # noqa: PTH112  Path's raises where it may not look
            folder = Path(os.path.normpath(entry))
            is_shims = folder.name == "shims" or folder.parent.name == ".volta"
            folders += _behind_shims(folder, here) if is_shims else [folder]
    return list(dict.fromkeys(folders))


def _behind_shims(shims: Path, here: Path) -> list[Path]:
    """A shim needs its manager and the home folder, which a sandbox lacks, so the real programs take its place."""
    real = [Path(found.executable) for name in ("python", "python3") if (found := _python(name, [shims], here))]
    if (shim := _which("node", [shims])) and (node := interpreters.node(shim, here)):
        real.append(node)
    # A shim that falls back on the system's program found it later on PATH, where it stays.
    later = {Path(entry) for entry in os.get_exec_path()}
    return [program.parent for program in real if not (is_system(program) and program.parent in later)]


def _which(name: str, path: list[Path]) -> str | None:
    return shutil.which(name, path=os.pathsep.join(map(str, path)))


def _python(name: str, path: list[Path], here: Path) -> interpreters.Python | None:
    program = _which(name, path)
    return interpreters.python(program, here) if program else None


def _lend_python(python: interpreters.Python, loan: Loan) -> dict[str, str]:
    loan.add_program(Path(python.executable))
    for prefix in python.prefixes:
        # A virtual environment whose Python is first on PATH is as good as activated.
        loan.add_prefix(Path(prefix), activated=True)
    if not python.user_site:
        return {}
    loan.add(Path(python.user_site))
    return {"PYTHONUSERBASE": python.user_base}


def _lend_rust(loan: Loan) -> dict[str, str]:
    rustup = Path(os.environ.get("RUSTUP_HOME") or Path.home() / ".rustup").absolute()
    if not (rustup / "toolchains").is_dir():
        return {}
    loan.add(rustup)
    chosen = {"RUSTUP_TOOLCHAIN": toolchain} if (toolchain := os.environ.get("RUSTUP_TOOLCHAIN")) else {}
    return {"RUSTUP_HOME": str(rustup), **chosen}


def _lend_dependencies(checkout: Checkout, loan: Loan) -> None:
    for folder in checkout.ignored():
        if folder.name == "node_modules":
            loan.add(folder)
        elif os.path.isfile(folder / "pyvenv.cfg"):  # noqa: PTH113  Path's raises where it may not look
            loan.add(folder)
            loan.add_program(folder / "bin/python")
    for folder in checkout.submodules():
        loan.add_submodule(folder)


def _imports(python: interpreters.Python, repo: Path) -> list[str]:
    """The folders of the repository's own code from which this Python imports."""
    installed = [prefix for prefix in (Path(name).resolve() for name in python.prefixes) if repo in prefix.parents]
    folders = [Path(entry).resolve() for entry in python.imports]
    own = [
        folder for folder in folders if folder.is_relative_to(repo) and not any(map(folder.is_relative_to, installed))
    ]
    return list(dict.fromkeys(str(folder.relative_to(repo)) for folder in own))
