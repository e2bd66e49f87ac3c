"""Find the package mirrors that this host's tools are set to use, so that a sandbox's tools use them too.

Only addresses are copied. A password or a token stays outside, as a Task could read it.
"""

import configparser
import json
import logging
import os
import re
import tomllib
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

from .destinations import Destination

VARIABLES = (
    *("PIP_INDEX_URL", "PIP_EXTRA_INDEX_URL", "PIP_TRUSTED_HOST"),
    *("UV_DEFAULT_INDEX", "UV_INDEX", "UV_INDEX_URL", "UV_EXTRA_INDEX_URL", "UV_INSECURE_HOST"),
    *("NPM_CONFIG_REGISTRY", "YARN_REGISTRY", "YARN_NPM_REGISTRY_SERVER", "COREPACK_NPM_REGISTRY"),
    *("GOPROXY", "GOSUMDB", "GONOSUMDB", "RUSTUP_DIST_SERVER"),
)
# These say where the tools' own settings are.
LOCATIONS = ("XDG_CONFIG_HOME", "PIP_CONFIG_FILE", "UV_CONFIG_FILE", "NPM_CONFIG_USERCONFIG", "CARGO_HOME", "GOENV")

_URL = re.compile(r"""(https?)://(?:[^/\s]*@)?([^/\s,|"<?#]+)""")

logger = logging.getLogger(__name__)


class Mirrors:
    def __init__(self) -> None:
        self.hosts: list[str] = []
        self.variables: dict[str, str] = {}
        # Keyed by path under HOME. Files, unlike variables, can be overridden by a repository's own settings.
        self.files: dict[str, str] = {}
        home = Path(os.path.expanduser("~"))  # noqa: PTH111  Path's raises for a pod's user, who has no account
        config = _located("XDG_CONFIG_HOME", home / ".config")
        pip = [Path("/etc/xdg/pip/pip.conf"), Path("/etc/pip.conf"), home / ".pip/pip.conf", config / "pip/pip.conf"]
        cargo = _located("CARGO_HOME", home / ".cargo")
        uv = [Path("/etc/uv/uv.toml"), _located("UV_CONFIG_FILE", config / "uv/uv.toml")]
        npm = [*map(Path, ("/etc/npmrc", "/usr/etc/npmrc")), _located("NPM_CONFIG_USERCONFIG", home / ".npmrc")]
        self._copy(".config/pip/pip.conf", _pip, [*pip, _located("PIP_CONFIG_FILE", Path(os.devnull))])
        self._copy(".config/uv/uv.toml", _uv, uv)
        self._copy(".npmrc", _npm, npm)
        self._copy(".cargo/config.toml", _cargo, [cargo / "config.toml", cargo / "config"])
        self._copy(".m2/settings.xml", _maven, [Path("/etc/maven/settings.xml"), home / ".m2/settings.xml"])
        self._copy(".config/go/env", _go, [_located("GOENV", config / "go/env")])
        for name, value in os.environ.items():
            if name.upper() in VARIABLES:
                self.variables[name] = self._note(value)

    def write_to(self, home: Path) -> None:
        for name, content in self.files.items():
            (home / name).parent.mkdir(parents=True, exist_ok=True)
            (home / name).write_text(content)

    def _copy(self, name: str, extract: Callable[[list[str]], str], paths: list[Path]) -> None:
        """Extract the mirror settings from `paths` as the file `name`. Later paths override earlier ones."""
        try:
            if content := extract([path.read_text() for path in paths if os.access(path, os.R_OK)]):
                self.files[name] = self._note(content)
        except (OSError, ValueError, TypeError, AttributeError, configparser.Error, ElementTree.ParseError):
            logger.warning("This host's %s cannot be read, so sandboxes do not use its mirrors.", name)

    def _note(self, text: str) -> str:
        for scheme, authority in _URL.findall(text):
            with suppress(ValueError):
                self.hosts.append(str(Destination.parse(authority, 443 if scheme == "https" else 80)))
        return _URL.sub(r"\1://\2", text)


def _located(variable: str, default: Path) -> Path:
    return Path(os.environ.get(variable) or os.environ.get(variable.lower()) or default)


def _lines(pairs: Iterable[tuple[str, str]], wanted: str) -> str:
    kept = {key.strip(): " ".join(value.split()) for key, value in pairs if re.fullmatch(wanted, key.strip())}
    return "".join(f"{key}={value}\n" for key, value in kept.items())


def _assignments(texts: list[str]) -> Iterable[tuple[str, str]]:
    return (line.partition("=")[::2] for text in texts for line in text.splitlines())


def _pip(texts: list[str]) -> str:
    parser = configparser.RawConfigParser()
    for text in texts:
        parser.read_string(text)
    sections = [parser[name] for name in ("global", "install") if name in parser]
    pairs = ((key.replace("_", "-"), value) for section in sections for key, value in section.items())
    lines = _lines(pairs, "(extra-)?index-url|trusted-host")
    return lines and f"[global]\n{lines}"


def _npm(texts: list[str]) -> str:
    return _lines(_assignments(texts), r"(@[\w.-]+:)?registry")


def _go(texts: list[str]) -> str:
    return _lines(_assignments(texts), "GOPROXY|GOSUMDB|GONOSUMDB")


def _toml(table: dict[str, Any], *keys: str) -> str:
    return "".join(f"{key} = {json.dumps(table[key])}\n" for key in keys if key in table)


def _merged(texts: list[str]) -> dict[str, Any]:
    return {key: value for text in texts for key, value in tomllib.loads(text).items()}


def _uv(texts: list[str]) -> str:
    settings, keys = _merged(texts), ("index-url", "extra-index-url", "allow-insecure-host")
    pip = _toml(settings.get("pip", {}), *keys)
    indexes = (f"[[index]]\n{_toml(each, 'name', 'url', 'default', 'explicit')}" for each in settings.get("index", []))
    return "".join([_toml(settings, *keys), pip and f"[pip]\n{pip}", *indexes])


def _cargo(texts: list[str]) -> str:
    settings = _merged(texts)
    return "".join(
        f"[{section}.{json.dumps(name)}]\n{_toml(table, 'replace-with', 'registry', 'index')}"
        for section in ("source", "registries")
        for name, table in settings.get(section, {}).items()
    )


def _maven(texts: list[str]) -> str:
    mirrors = ElementTree.Element("mirrors")
    for text in reversed(texts):
        for found in ElementTree.fromstring(text).iterfind("{*}mirrors/{*}mirror"):
            if found.findtext("{*}blocked") != "true":
                mirror = ElementTree.SubElement(mirrors, "mirror")
                for name in ("id", "mirrorOf", "url"):
                    ElementTree.SubElement(mirror, name).text = found.findtext(f"{{*}}{name}")
    return f"<settings>{ElementTree.tostring(mirrors, 'unicode')}</settings>\n" if len(mirrors) else ""
