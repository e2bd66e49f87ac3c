"""The environment of a Task's commands. It is built from nothing, so the executor's own cannot leak into it."""

import os
import shutil
from pathlib import Path

from . import sandbox
from .egress.mirrors import Mirrors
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
_PROXIES = [name for proxy in ("http_proxy", "https_proxy", "all_proxy") for name in (proxy, proxy.upper())]
_EXEMPTIONS = ["no_proxy", "NO_PROXY"]


def system_path() -> list[str]:
    """Where the system's programs are, then the executor's own git and Python for a host that has none there."""
    git = shutil.which("git")
    return [*_SYSTEM_PATH, *([str(Path(git).resolve().parent)] if git else []), str(sandbox.PYTHON.parent)]


def for_commands(spec: Spec, files: Path, home: Path, mirrors: Mirrors, proxy_port: int) -> dict[str, str]:
    """With no sandbox there is no proxy of ours, and `proxy_port` is 0."""
    home = sandbox.HOME if spec.sandboxed else home
    variables = {**_UNATTENDED, "HOME": str(home), **mirrors.variables}
    if authorities := os.environ.get("SSL_CERT_FILE"):
        variables |= dict.fromkeys(sandbox.CA_FILES, authorities)
    inherited = [*sandbox.CA_FILES, "SSL_CERT_DIR", *([] if proxy_port else [*_PROXIES, *_EXEMPTIONS])]
    variables |= {name: os.environ[name] for name in inherited if name in os.environ}
    options = _java_options(home, proxy_port)
    if proxy_port:
        variables |= _for_the_proxy(proxy_port, spec)
    path = spec.path
    if not spec.sandboxed:
        # The workspace cannot stand at the checkout's path here, so PATH and editable installs are pointed at it.
        path = [_moved(Path(folder), spec, files) for folder in path]
        if spec.imports:
            variables["PYTHONPATH"] = os.pathsep.join(str(files / folder) for folder in spec.imports)
    variables |= {"PATH": os.pathsep.join(dict.fromkeys([*path, *system_path()])), **spec.env}
    # A Project that gives Maven more memory must not lose the proxy by that.
    return variables | {name: f"{options} {spec.env.get(name, '')}".strip() for name in ("MAVEN_OPTS", "GRADLE_OPTS")}


def _for_the_proxy(port: int, spec: Spec) -> dict[str, str]:
    url = f"http://127.0.0.1:{port}"
    return {
        # ALL_PROXY does not name SOCKS, as httpx then fails to start unless an extra of its own is installed.
        **dict.fromkeys([*_PROXIES, "YARN_HTTP_PROXY", "YARN_HTTPS_PROXY"], url),
        **dict.fromkeys(_EXEMPTIONS, "localhost,127.0.0.1,::1,0.0.0.0,.localhost,127.0.0.0/8"),
        "SOCKS_PROXY": f"socks5h://127.0.0.1:{port}",
        **({"NODE_USE_ENV_PROXY": "1"} if spec.network else {}),
    }


def _java_options(home: Path, port: int) -> str:
    """Java reads neither HOME nor the proxy's variables. JAVA_TOOL_OPTIONS would add a line to every JVM's output."""
    # These variables are split at spaces.
    properties: dict[str, object] = {} if " " in str(home) else {"user.home": home}
    if port:
        properties["aether.connector.http.useSystemProperties"] = "true"
        for scheme in ("http", "https"):
            properties |= {f"{scheme}.proxyHost": "127.0.0.1", f"{scheme}.proxyPort": port}
    return " ".join(f"-D{name}={value}" for name, value in properties.items())


def _moved(folder: Path, spec: Spec, files: Path) -> str:
    stays = not folder.is_relative_to(spec.mount) or any(folder.is_relative_to(lent) for lent in spec.lend)
    return str(folder if stays else files / folder.relative_to(spec.mount))
