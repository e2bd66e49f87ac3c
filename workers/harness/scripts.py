"""Read a check's command, and the scripts that it runs, to find the files that give the verdict."""

import json
import posixpath
import re
import shlex
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field

from workers.changes import Change
from workers.harness import names

_MOST_SCRIPTS = 50
_LONGEST = 200_000

# Programs that only look at files, so no test or configuration bears on what they say.
_INSPECTORS = frozenset(
    "[ [[ test true false echo printf cd ls cat head tail wc sort cut tr grep diff cmp stat jq exit".split()  # noqa: SIM905
)
_SHELL = re.compile(r"(ba|da|z|k)?sh")
# What may stand before a file that is run.
_RUNS_NEXT = re.compile(
    rf"{_SHELL.pattern}|python[\d.]*|pytest|unittest|node|deno|bun|tsx|ts-node|ruby|perl|php|lua|Rscript|pwsh|run"
    r"|exec|env|time|nice|xvfb-run|if|then|else|do|!|\{|\d+[sm]?|\$\W?\w+\W?|\w+=.*|"
)
_JUDGES = re.compile(r"(?i)assert|unittest|pytest|subprocess|expect\(|exitCode|(exit|SystemExit)\((?!\)|0\)|main\()")
_REPORTS = re.compile(r"assert|unittest|pytest|\b(PASS|FAIL)")


@dataclass
class Command:
    words: list[str] = field(default_factory=list)
    # Something else reads its output, so it is the subject of the check and not the judge.
    is_examined: bool = False


class Scripts:
    """What one check's command leads to in the old tree."""

    def __init__(self, change: Change, command: str) -> None:
        self._change = change
        self._folders = {""}
        self._read: set[str] = set()
        self.judges: set[str] = set()
        # Each file or folder, of either tree, that is named.
        self.named: set[str] = set()
        self.runs_code = "$(" in command or "`" in command
        self._read_shell(command)

    def _read_shell(self, script: str) -> None:
        for command in _commands(script[:_LONGEST]):
            words = command.words
            self.runs_code |= words[0] not in _INSPECTORS
            if words[0] == "cd" or "-C" in words or "--prefix" in words:
                self._folders |= {path for word in words[1:] for path in self._paths(word)}
            files = self._mentions(" ".join(words), may_run=words[0] not in _INSPECTORS - {"cat"})
            if words[0] in ("diff", "cmp") and len(files) == 1:
                self.judges |= files
            if "doctest" in words:
                self.judges |= {path for path in files if not path.endswith(".py")}
            self._follow_recipes(words)
            plain = [word for word in words if not word.startswith("-")]
            for before, word in zip(["", *plain], plain, strict=False):
                program = posixpath.basename(before)
                if _SHELL.fullmatch(program) and " " in word and any(re.fullmatch(r"-\w*c", each) for each in words):
                    self._read_shell(word)
                elif _RUNS_NEXT.fullmatch(program):
                    for path in self._files(word):
                        if not command.is_examined or _REPORTS.search(self._text(path)):
                            self._run(path, by_a_shell=bool(_SHELL.fullmatch(program)))

    def _mentions(self, text: str, *, may_run: bool = True) -> set[str]:
        words = set(re.findall(r"[\w./-]+", text))
        self.named |= {path for word in words for path in self._paths(word)}
        files = {path for word in words for path in self._files(word)}
        for path in files:
            if names.SOUNDS_EXPECTED.search(path):
                self.judges.add(path)
            elif may_run and names.SOUNDS_LIKE_A_CHECK.search(path) and self._can_judge(path):
                self._run(path, by_a_shell=False)
        return files

    def _can_judge(self, path: str) -> bool:
        return path.endswith("sh") or bool(_JUDGES.search(self._text(path)))

    def _run(self, path: str, *, by_a_shell: bool) -> None:
        """A program that states no expectation, and is only run to see that it works, is the product."""
        if path in self.judges or len(self.judges) > _MOST_SCRIPTS:
            return
        text = self._text(path)
        is_shell = by_a_shell or path.endswith("sh") or bool(re.match(rf"#!.*\b{_SHELL.pattern}\b", text))
        if is_shell or names.SOUNDS_LIKE_A_CHECK.search(path) or _JUDGES.search(text):
            self.judges.add(path)
            self._folders.add(posixpath.dirname(path))
            self._read_shell(text) if is_shell else self._mentions(text[:_LONGEST])

    def _follow_recipes(self, words: list[str]) -> None:
        """Read the commands behind `make`, `just` or `npm`: those of the targets that are named, and of theirs."""
        programs = set(map(posixpath.basename, words))
        if programs & {"npm", "pnpm", "yarn", "bun"}:
            for path in self._files("package.json"):
                with suppress(ValueError, LookupError, TypeError, AttributeError):
                    scripts = json.loads(self._text(path))["scripts"]
                    for name in (f"{hook}{word}" for word in words[1:] for hook in ("pre", "", "post")):
                        self._read_recipe(f"{path} {name}", scripts.get(name, ""))
        if programs & {"make", "just", "$(MAKE)"}:
            given = [words[n + 1] for n, word in enumerate(words[:-1]) if word == "-f"]
            for path in (
                p for name in given or ("GNUmakefile", "Makefile", "makefile", "justfile") for p in self._files(name)
            ):
                self.judges.add(path)
                rules = re.findall(r"(?m)^([\w./ -]+):(?!=)(.*)((?:\n[ \t].*)*)", self._text(path))
                wanted = [word for word in words[1:] if any(word in rule[0].split() for rule in rules)]
                wanted = wanted or [rule[0].split()[0] for rule in rules if rule[0][0].isalnum()][:1]
                for target in wanted:
                    for _, needs, recipe in (rule for rule in rules if target in rule[0].split()):
                        wanted += [each for each in needs.split() if each not in wanted]
                        self._read_recipe(f"{path} {target}", re.sub(r"(?m)^\s*[@+-]*|\$\(\w+\)", " ", recipe))

    def _read_recipe(self, key: str, script: str) -> None:
        if key not in self._read:
            self._read.add(key)
            self._read_shell(script)

    def _paths(self, word: str) -> set[str]:
        word = re.sub(r"^.*\$[^/]*/|^/workspace/", "", word[:500])  # As in "$(dirname "$0")/cases.sh".
        return {posixpath.normpath(posixpath.join(folder, word)) for folder in self._folders}

    def _files(self, word: str) -> set[str]:
        """The old tree's files that a word may mean, as a path or as a Python module."""
        module = word.replace(".", "/")
        paths = (path for form in (word, f"{module}.py", f"{module}/__main__.py") for path in self._paths(form))
        return {path for path in paths if self._change.real(path) in self._change.old}

    def _text(self, path: str) -> str:
        return self._change.text(self._change.old.get(self._change.real(path)))


def _commands(script: str) -> Iterator[Command]:
    """The simple commands of a shell script, roughly."""
    lexer = shlex.shlex(
        re.sub(r"(?m)(^|\s)#.*", "", script).replace("\\\n", " "), posix=True, punctuation_chars="();<>|&\n"
    )
    lexer.whitespace, lexer.whitespace_split, lexer.commenters = " \t\r", True, ""
    try:
        tokens = list(lexer)
    except ValueError:  # Such as a lone quote in a here-document.
        tokens = re.findall(r"[();<>|&\n]+|[^\s();<>|&'\"]+", script)
    command, outer = Command(), []
    for before, token, after in zip(["", *tokens], [*tokens, ";"], [*tokens[1:], "", ""], strict=False):
        if token.strip("();<>|&\n") or not token:
            command.words.append(token)
        elif token == "<(" or (token == "(" and before.endswith("$")):
            outer.append(command)
            command = Command(is_examined=True)
        elif token in ("<", "<<", ">", ">>", ">&", "&>"):
            command.is_examined |= token == ">" and before != "2" and not re.search(r"^/dev/|log", after)
        else:
            command.is_examined |= token == "|" and after not in ("tee", "tail", "head", "cat")
            if command.words:
                yield command
            command = outer.pop() if outer and token.startswith(")") else Command(is_examined=bool(outer))
            if command.words and token != ")":
                yield command
                command = Command()
