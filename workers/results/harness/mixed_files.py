"""Restore the test part of files that mix product and tests, or dependencies and test settings."""

import configparser
import io
import json
import posixpath
import re
import tomllib
from collections.abc import Callable
from typing import Any

import tomli_w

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
_RUST_ATTRIBUTES = re.compile(r"^[ \t]*(?:#\[[^\]]*\]\s*(?://.*\s*)*)+", re.MULTILINE)
_RUST_TEST = re.compile(r"#\[(cfg\((all\()?([^()]*, *)?test\b|(\w+::)*(rs)?test(_case)?\b)")
_RUST_TOKEN = re.compile(r"""//[^\n]*|/\*.*?\*/|\br(#*)".*?"\1|"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])'|[][{};]""", re.DOTALL)
_DOCSTRING = re.compile(r"""r?("{3}|'{3}).*?\1""", re.DOTALL)


def is_mixed(path: str, *, doctests: bool) -> bool:
    return posixpath.basename(path) in _KEYS or path.endswith(".rs") or (doctests and path.endswith(".py"))


def with_old_tests(path: str, old: str, new: str, *, has_tests: bool) -> str:
    """Return `new` with the tests and settings of `old`. If those have not changed, return `new` itself."""
    if path.endswith(".rs"):
        return _with_old_rust_tests(old, new)
    if path.endswith(".py"):
        lost = [found[0] for found in _DOCSTRING.finditer(old) if ">>>" in found[0] and found[0] not in new]
        entries = ", ".join(f"{str(n)!r}: {text}" for n, text in enumerate(lost))
        return f"{new}\n__test__ = {{{entries}}}\n" if lost else new
    for_tests, others = _KEYS[posixpath.basename(path)]
    load, dump = _FORMATS[path.rpartition(".")[2]]
    try:
        before, data = load(old) if old else {}, load(new) if new else {}
        for key in [*(for_tests.split() if has_tests else ()), *others.split()]:
            _restore_key(before, data, key.split("."))
        return new if data == (load(new) if new else {}) else dump(data)
    except (ValueError, TypeError, AttributeError, RecursionError, configparser.Error):
        return old or new


def _with_old_rust_tests(old: str, new: str) -> str:
    had = {name: old[where] for name, where in _rust_tests(old).items()}
    has = _rust_tests(new)
    if all(name in has and new[has[name]] == text for name, text in had.items()):
        return new
    for name, where in reversed(has.items()):
        new = new[: where.start] + had.pop(name, "") + new[where.stop :]
    return "\n".join([new, *had.values(), ""]) if had else new


def _rust_tests(text: str) -> dict[str, slice]:
    """Locate each outermost test-only item, with its attributes. The key is the start of its declaration."""
    found: dict[str, slice] = {}
    end = 0
    for attributes in _RUST_ATTRIBUTES.finditer(text):
        if attributes.start() < end or not _RUST_TEST.search(attributes[0]):
            continue
        depth, end = 0, len(text)
        for token in _RUST_TOKEN.finditer(text, attributes.end()):
            depth += (token[0] in ("{", "[")) - (token[0] in ("}", "]"))
            if depth < 0 or (depth == 0 and token[0] in ("}", ";")):
                end = token.start() if depth else token.end() + text.startswith(";", token.end())
                break
        name = re.split(r"[({;]", text[attributes.end() : end], maxsplit=1)[0].strip()
        while name in found:
            name += "'"
        found[name] = slice(attributes.start(), end)
    return found


def _restore_key(old: Data, new: Data, key: list[str]) -> None:
    name, *rest = key
    if rest:
        _restore_key(old.get(name, {}), inner := new.get(name, {}), rest)
        new.update({name: inner} if inner else {})
    elif name == "scripts" and (name in old or name in new):
        # A new script is harmless, unless it is a hook, which runs automatically.
        added = {each: run for each, run in new.get(name, {}).items() if not re.match("pre|post|install$", each)}
        new[name] = added | old.get(name, {})
    elif name in old:
        new[name] = old[name]
    else:
        new.pop(name, None)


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
    "toml": (tomllib.loads, tomli_w.dumps),
    "cfg": (_load_ini, _dump_ini),
}
