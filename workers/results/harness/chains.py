"""Tell whether a check is nothing but one whole run of its tests. Otherwise an old failure could hide a new one."""

import json
import posixpath
import re
import shlex
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from workers.results.harness import filenames

_DEEPEST = 8

# The formats of report that each runner prints.
_RUNNERS = {
    **dict.fromkeys(("pytest", "py.test"), ("pytest",)),
    **dict.fromkeys(("unittest", "django", "django-admin"), ("unittest",)),
    **dict.fromkeys(("jest", "react-scripts"), ("jest",)),
    **dict.fromkeys(("mocha", "_mocha"), ("mocha", "tap")),
    **dict.fromkeys(("node", "tsx", "tape"), ("tap", "node")),
    **dict.fromkeys(("mvn", "mvnw"), ("maven",)),
    "python": ("unittest", "pytest"),
    "vitest": ("vitest",),
    "go": ("go",),
    "cargo": ("cargo",),
}
# Steps that print no report of tests. So if there is a report, those before the runner have passed.
_PREPARES = re.compile(
    r"""(cd|export|set|unset|source|\.|echo|printf|true|test|\[|mkdir|rm|rimraf|cp|ln|touch|sleep|grep|git|pip3?
        |ruff|flake8|mypy|black|isort|pylint|pyright|compileall|py_compile|eslint|prettier|tsc|biome|standard|xo|gofmt
        |go\ (vet|build|generate|mod)|cargo\ (fmt|clippy|build|check)|(uv|poetry|npm|pnpm|yarn)\ (sync|install|ci)
        )(\ .*|$)""",
    re.VERBOSE | re.DOTALL,
)
# Programs that run the one command that follows their options.
_WRAPPER = re.compile(
    r"(env|time|nice|exec|timeout|xvfb-run|npx|bunx|cross-env|nyc|c8|(npm|pnpm|yarn) exec"
    r"|(uv|poetry|pipenv|pdm|coverage) run)(?= )"
)
_TAKES_A_VALUE = re.compile(r"--(with|extra|group|python|package|project|reporter|source|rcfile)")
_BAILS = {
    "unittest": r"(^| )(-[bcqv]*f[bcqv]*|--failf\w*)( |$)|failfast\s*=\s*True",
    "mocha": r"(^|\s)-b(\s|$)|\bbail\b(?!\W*false)",
    "go": r"-(test\.)?failfast",
    "maven": r"skipAfterFailureCount",
}
_MOCHA_FILES = [*(f".mocharc.{end}" for end in ("js", "cjs", "yaml", "yml", "json", "jsonc")), "test/mocha.opts"]

# Returns the text of a file of the tree, or "".
Read = Callable[[str], str]


class _Opaque(Exception):
    """The script does more than run commands one after another."""


@dataclass(frozen=True)
class _Step:
    words: list[str]
    folder: str


def doubt(command: str, runner: str, read: Read) -> str:
    """Return "chain" or "bail" if a red run with a report from `runner` may have left something untried, or else ""."""
    try:
        *earlier, last = _steps(command, "", read, _DEEPEST)
    except (_Opaque, ValueError):
        return "chain"
    program, *arguments = last.words

    def text(path: str) -> str:
        return read(_joined(last.folder, path))

    is_prepared = all(_PREPARES.fullmatch(" ".join(step.words)) for step in earlier)
    if not (is_prepared and runner in _RUNNERS.get(program, ()) and _only_tests(program, arguments, text)):
        return "chain"
    settings = [command, " ".join(arguments)]
    if program.endswith("mocha"):
        named = [word for word in arguments if not filenames.TEST.search(word) or word.endswith(".opts")]
        in_package = re.findall(r'"mocha"\s*:\s*\{[^}]*', text("package.json"))
        runner, settings = "mocha", [*settings, *map(text, [*_MOCHA_FILES, *named]), *in_package]
    elif runner == "unittest":
        settings = [settings[1], *(text(word).replace("-", "") for word in arguments)]
    elif runner == "maven":
        settings.append(text("pom.xml"))
    return "bail" if runner in _BAILS and any(re.search(_BAILS[runner], each) for each in settings) else ""


def _only_tests(program: str, arguments: list[str], text: Read) -> bool:
    plain = [word for word in arguments if not word.startswith(("-", "+", ":"))]
    if program in ("go", "cargo", "react-scripts", "django", "django-admin"):
        return plain[:1] == ["test"]
    if program.startswith("mvn"):  # A later phase or goal would not be reached.
        return "test" in plain and not any(re.search(r"^(package|verify|install|deploy|site)$|:", x) for x in plain)
    if program in ("python", "node", "tsx") and "--test" not in arguments:
        script = plain[0] if plain else ""
        is_test = filenames.TEST.search(script) or (script.endswith("manage.py") and plain[1:2] == ["test"])
        return bool(is_test) and not re.search(r"subprocess|os\.system|child_process", text(script))
    return True


def _steps(script: str, folder: str, read: Read, depth: int) -> Iterator[_Step]:
    """Yield the commands that a script runs in order, following package scripts, Makefiles and shell scripts."""
    if not depth:
        raise _Opaque
    for given in _commands(script):
        if not (words := _unwrapped(given)):
            continue
        program, arguments = words[0], words[1:]
        if program == "cd":
            folder = _joined(folder, arguments[0] if arguments else "/")
        if inner := _scripts_behind(given[-len(words)], program, arguments, folder, read):
            for each in inner:
                yield from _steps(each, folder, read, depth - 1)
        elif program in ("yarn", "pnpm") and arguments and arguments[0] in _RUNNERS:
            yield _Step(arguments, folder)
        else:
            yield _Step(words, folder)


def _commands(script: str) -> list[list[str]]:
    script = re.sub(r"(?m)(^|\s)#.*", "", script).replace("\\\n", " ").replace("2>&1", "")
    lexer = shlex.shlex(script, posix=True, punctuation_chars="();<>|&\n")
    lexer.whitespace, lexer.whitespace_split, lexer.commenters = " \t\r", True, ""
    commands: list[list[str]] = [[]]
    for token in lexer:
        if token.strip("\n") in ("&&", ";") or token.startswith("\n"):
            commands.append([])
        elif token and not token.strip("();<>|&\n"):
            raise _Opaque
        else:
            commands[-1].append(token)
    return commands


def _unwrapped(words: list[str]) -> list[str]:
    """Drop what comes before the program, such as `CI=1 uv run python -m`, and the program's folder."""
    while words:
        if re.match(r"\w+=", words[0]):
            words = words[1:]
            continue
        words = [re.sub(r"^python[\d.]*$", "python", posixpath.basename(words[0]) or words[0]), *words[1:]]
        if wrapper := _WRAPPER.match(" ".join(words)):
            words = words[len(wrapper[0].split()) :]
            while words and re.fullmatch(r"-.*|[\d.]+[smh]?", words[0]):
                words = words[2 if _TAKES_A_VALUE.fullmatch(words[0]) else 1 :]
        elif words[0] == "python" and (module := re.match(r"python( -[BIOEsub]+| -[WX] ?\S+)* -m ", " ".join(words))):
            words = words[len(module[0].split()) :]
        else:
            break
    return words


def _scripts_behind(path: str, program: str, arguments: list[str], folder: str, read: Read) -> list[str]:
    if program in ("npm", "pnpm", "yarn"):
        return _package_scripts(arguments, read(_joined(folder, "package.json")))
    if program == "make":
        makefile = read(_joined(folder, "GNUmakefile")) or read(_joined(folder, "Makefile"))
        targets = [word for word in arguments if word != "-s"]
        return [line for target in targets for line in _recipe(target, makefile, _DEEPEST)]
    if program in ("sh", "bash"):
        plain = [word for word in arguments if not word.startswith("-")]
        if any(re.fullmatch(r"-\w*c", word) for word in arguments):
            return plain[:1]
        return [_with_arguments(text, plain[1:])] if plain and (text := read(_joined(folder, plain[0]))) else []
    text = read(_joined(folder, path)) if "/" in path and program not in _RUNNERS else ""
    return [_with_arguments(text, arguments)] if re.match(r"#!.*\b(ba)?sh\b", text) else []


def _with_arguments(script: str, arguments: list[str]) -> str:
    return re.sub(r'"?\$[@*]"?', lambda _: shlex.join(arguments), script)


def _package_scripts(arguments: list[str], package: str) -> list[str]:
    words = [word for word in arguments if word not in ("-s", "--silent", "--")]
    words = words[1:] if words[:1] in (["run"], ["run-script"]) else words
    try:
        scripts = json.loads(package)["scripts"]
        main = f"{scripts[words[0]]} {shlex.join(words[1:])}"
        before, after = (str(scripts.get(hook + words[0], "")) for hook in ("pre", "post"))
    except (ValueError, LookupError, TypeError, RecursionError):
        return []
    if any(re.match(r"-(w|ws|r)$|--(workspace|recursive|filter|prefix)", word) for word in words):
        raise _Opaque  # Another package's script runs.
    return [before, main, after]


def _recipe(target: str, makefile: str, depth: int) -> Iterator[str]:
    """Yield the lines that `make` runs for a target, those of its prerequisites first."""
    makefile = makefile.replace("\\\n", " ")
    rules = re.findall(rf"(?m)^{re.escape(target)} *:(?!=)(.*)((?:\n+\t.*)*)", makefile)
    if len(rules) != 1 or not depth or re.search(r"(?m)^(ifn?(eq|def)|-?include)\b", makefile):
        raise _Opaque
    variables = dict(re.findall(r"(?m)^(\w+) *[?:]?= *(.*)", makefile))
    for needed in rules[0][0].partition("#")[0].split():
        yield from _recipe(needed, makefile, depth - 1)
    for line in rules[0][1].splitlines():
        yield re.sub(r"\$[({](\w+)[)}]", lambda name: variables.get(name[1], "(unknown)"), line.lstrip("\t@+"))


def _joined(folder: str, path: str) -> str:
    return posixpath.normpath(posixpath.join(folder, path))
