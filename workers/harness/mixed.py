"""Files that hold both product and tests, or both dependencies and test settings. Only the tests' part is put back."""

import configparser
import io
import json
import posixpath
import re
import tomllib
from collections.abc import Callable
from typing import Any

Data = dict[str, Any]

# By file: the keys that configure tests, and those that configure other checks.
_KEYS = {
    "package.json": ("jest mocha ava tap c8 nyc", "scripts config eslintConfig eslintIgnore prettier"),
    "composer.json": ("", "scripts"),
    "pyproject.toml": (
        "tool.pytest tool.coverage tool.tox project.entry-points.pytest11",
        "tool.ruff tool.mypy tool.pyright tool.pylint tool.black tool.poe tool.hatch.envs tool.pdm.scripts",
    ),
    "Cargo.toml": ("test lib.test lib.doctest lib.harness package.autotests workspace.default-members", "lints"),
    "setup.cfg": ("tool:pytest coverage:run coverage:report tox:tox testenv", "flake8 mypy aliases"),
}
_RUST_TESTS = re.compile(r"^#\[cfg\(test\)\]\s*(?:pub )?mod \w+\s*(?:;|\{.*?(?:^\}|\Z))", re.MULTILINE | re.DOTALL)
_DOCSTRING = re.compile(r"""r?("{3}|'{3}).*?\1""", re.DOTALL)


def is_mixed(path: str, *, doctests: bool) -> bool:
    return posixpath.basename(path) in _KEYS or path.endswith(".rs") or (doctests and path.endswith(".py"))


def with_old_tests(path: str, old: str, new: str, *, has_tests: bool) -> str:
    """The new text with the old one's tests and settings. It is `new` itself if those have not changed."""
    if path.endswith(".rs"):
        had = _RUST_TESTS.findall(old)
        return "\n".join([_RUST_TESTS.sub("", new), *had, ""]) if had and had != _RUST_TESTS.findall(new) else new
    if path.endswith(".py"):
        lost = [found[0] for found in _DOCSTRING.finditer(old) if ">>>" in found[0] and found[0] not in new]
        return (
            f"{new}\n__test__ = {{{', '.join(f'{str(n)!r}: {text}' for n, text in enumerate(lost))}}}\n"
            if lost
            else new
        )
    for_tests, others = _KEYS[posixpath.basename(path)]
    load, dump = _FORMATS[path.rpartition(".")[2]]
    try:
        before, data = load(old) if old else {}, load(new) if new else {}
        for key in [*(for_tests.split() if has_tests else ()), *others.split()]:
            _put_back(before, data, key.split("."))
        return new if data == (load(new) if new else {}) else dump(data)
    except (ValueError, TypeError, AttributeError, RecursionError, configparser.Error):
        return old or new


def _put_back(old: Data, new: Data, key: list[str]) -> None:
    name, *rest = key
    if rest:
        _put_back(old.get(name, {}), inner := new.get(name, {}), rest)
        new.update({name: inner} if inner else {})
    elif name == "scripts" and (name in old or name in new):
        # A new script harms nothing, unless it is a hook, which runs by itself.
        added = {each: run for each, run in new.get(name, {}).items() if not re.match("pre|post|install$", each)}
        new[name] = added | old.get(name, {})
    elif name in old:
        new[name] = old[name]
    else:
        new.pop(name, None)


def _toml(value: object) -> str:
    if isinstance(value, dict):
        return "{" + ", ".join(f"{_toml(key)} = {_toml(each)}" for key, each in value.items()) + "}"
    if isinstance(value, list):
        return f"[{', '.join(map(_toml, value))}]"
    return json.dumps(value, ensure_ascii=False) if isinstance(value, str | bool) else str(value)


def _dump_toml(data: Data) -> str:
    tables = {name: table for name, table in data.items() if isinstance(table, dict)}
    lines = [f"{_toml(name)} = {_toml(value)}" for name, value in data.items() if name not in tables]
    for name, table in tables.items():
        lines += [f"[{_toml(name)}]", *(f"{_toml(key)} = {_toml(value)}" for key, value in table.items())]
    return "\n".join([*lines, ""])


def _load_ini(text: str) -> Data:
    parser = configparser.RawConfigParser()
    parser.optionxform = str  # type: ignore[assignment,method-assign]
    parser.read_string(text)
    return {name: dict(parser[name]) for name in parser.sections()}


def _dump_ini(data: Data) -> str:
    parser, text = configparser.RawConfigParser(), io.StringIO()
    parser.optionxform = str  # type: ignore[assignment,method-assign]
    parser.read_dict(data)
    parser.write(text)
    return text.getvalue()


_FORMATS: dict[str, tuple[Callable[[str], Data], Callable[[Data], str]]] = {
    "json": (json.loads, lambda data: json.dumps(data, indent=2, ensure_ascii=False) + "\n"),
    "toml": (tomllib.loads, _dump_toml),
    "cfg": (_load_ini, _dump_ini),
}
