"""The environment of a Task's commands. It is built from nothing, so the executor's own cannot leak into it."""

import os
import shutil
from pathlib import Path

from . import sandbox
from .protocol import Spec

_SYSTEM_PATH = ["/usr/local/sbin", "/usr/local/bin", "/usr/sbin", "/usr/bin", "/sbin", "/bin"]
_UNATTENDED = {
    "CI": "true",
    "TERM": "dumb",
    "NO_COLOR": "1",
    "LANG": "C.UTF-8",
    "USER": "agent",
    "PAGER": "cat",
    "EDITOR": "false",
    "VISUAL": "false",
    "DEBIAN_FRONTEND": "noninteractive",
    "GIT_TERMINAL_PROMPT": "0",
    "GIT_AUTHOR_NAME": "superagent",
    "GIT_AUTHOR_EMAIL": "superagent@localhost",
    "GIT_COMMITTER_NAME": "superagent",
    "GIT_COMMITTER_EMAIL": "superagent@localhost",
    # Cached bytecode is judged by size and whole seconds, so it can hide a quick edit from the next test run.
    "PYTHONDONTWRITEBYTECODE": "1",
}
_FOR_THE_NETWORK = (
    *(name for proxy in ("http_proxy", "https_proxy", "no_proxy") for name in (proxy, proxy.upper())),
    *sandbox.CA_FILES,
    "SSL_CERT_DIR",
)


def system_path() -> list[str]:
    """Where the system's programs are, then the executor's own git and Python for a host that has none there."""
    git = shutil.which("git")
    return [*_SYSTEM_PATH, *([str(Path(git).resolve().parent)] if git else []), str(sandbox.PYTHON.parent)]


def for_commands(spec: Spec, files: Path, home: Path) -> dict[str, str]:
    variables = {**_UNATTENDED, "HOME": str(sandbox.HOME if spec.sandboxed else home)}
    if spec.network or not spec.sandboxed:
        if authorities := os.environ.get("SSL_CERT_FILE"):
            variables |= dict.fromkeys(sandbox.CA_FILES, authorities)
        variables |= {name: os.environ[name] for name in _FOR_THE_NETWORK if name in os.environ}
    path = spec.path
    if not spec.sandboxed:
        # The workspace cannot stand at the checkout's path here, so PATH and editable installs are pointed at it.
        path = [_moved(Path(folder), spec, files) for folder in path]
        if spec.imports:
            variables["PYTHONPATH"] = os.pathsep.join(str(files / folder) for folder in spec.imports)
    return {**variables, "PATH": os.pathsep.join(dict.fromkeys([*path, *system_path()])), **spec.env}


def _moved(folder: Path, spec: Spec, files: Path) -> str:
    stays = not folder.is_relative_to(spec.mount) or any(folder.is_relative_to(lent) for lent in spec.lend)
    return str(folder if stays else files / folder.relative_to(spec.mount))
