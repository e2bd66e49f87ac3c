"""Parse a check's command, and the scripts that it runs, to find the files that decide its result."""

import json
import posixpath
import re
import shlex
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field

from workers.git.changes import Change
from workers.results.harness import filenames, programs

_MOST_SCRIPTS = 50
_LONGEST = 200_000

# Programs that only inspect files, so no test or configuration affects their result.
_INSPECTORS = frozenset(
    "[ [[ test true false echo printf cd ls cat head tail wc sort cut tr grep diff cmp stat jq exit".split()  # noqa: SIM905
)
_SHELL = re.compile(r"(ba|da|z|k)?sh")
# Words that may come before a file that is run.
_RUNS_NEXT = re.compile(
    rf"{_SHELL.pattern}|python[\d.]*|pytest|unittest|node|deno|bun|tsx|ts-node|ruby|perl|php|lua|Rscript|pwsh|run"
    r"|exec|env|time|nice|xvfb-run|if|then|else|do|!|\{|\d+[sm]?|\$\W?\w+\W?|\w+=.*|"
)
_REPORTS = re.compile(r"assert|unittest|pytest|\b(PASS|FAIL)")
_VERDICT = re.compile(r"(?i)\b(ok|pass(ed)?|fail(ed)?|success)\b")
_LOOKS_FOR_TESTS = re.compile(r"^wc\b|^grep .*(test|spec|[1-9])|--cov|\b(coverage|nyc|c8)\b")
_MODULE_ENDINGS = ".py", "/__main__.py", "/__init__.py", ".js", ".mjs", ".cjs", ".ts", ".rb"


@dataclass
class Command:
    words: list[str] = field(default_factory=list)
    # Another command reads its output, so this one is being tested and is not the test.
    is_examined: bool = False


class Scripts:
    """The files that one check's command uses in the old tree."""

    def __init__(self, change: Change, command: str) -> None:
        self._change = change
        self._folders = {""}
        self._read: set[str] = set()
        self._texts: dict[str, str] = {}
        # The files that decide whether the check passes.
        self.test_files: set[str] = set()
        # Each file or folder of either tree that the check names.
        self.named: set[str] = set()
        # The check counts, searches or measures the coverage of tests, and so may fail for lack of new ones.
        self.looks_for_tests = False
        self.runs_code = "$(" in command or "`" in command
        self._read_shell(command)

    def _read_shell(self, script: str) -> None:
        for command in _commands(script[:_LONGEST]):
            words = command.words
            self.runs_code |= words[0] not in _INSPECTORS
            lists = words[0] in ("ls", "find", "git") and not command.is_examined
            self.looks_for_tests |= lists or bool(_LOOKS_FOR_TESTS.search(" ".join(words)))
            if words[0] == "cd" or "-C" in words or "--prefix" in words:
                self._folders |= {path for word in words[1:] for path in self._paths(word)}
            files = self._mentions(" ".join(words), may_run=words[0] not in _INSPECTORS - {"cat"})
            if words[0] in ("diff", "cmp") and len(files) == 1:
                self.test_files |= files
            if "doctest" in words:
                self.test_files |= {path for path in files if not path.endswith(".py")}
            self._follow_recipes(words)
            plain = [word for word in words if not word.startswith("-")]
            for before, word in zip(["", *plain], plain, strict=False):
                program = posixpath.basename(before)
                if _SHELL.fullmatch(program) and " " in word and any(re.fullmatch(r"-\w*c", each) for each in words):
                    self._read_shell(word)
                elif _RUNS_NEXT.fullmatch(program):
                    for path in self._files(word):
                        if command.is_examined and _VERDICT.search(script) and self._prints_a_verdict(path):
                            self._add_test_file(path, by_a_shell=bool(_SHELL.fullmatch(program)))
                        elif not command.is_examined or _REPORTS.search(self._text(path)):
                            self._add_if_test(path, by_a_shell=bool(_SHELL.fullmatch(program)))

    def _mentions(self, text: str, *, may_run: bool = True) -> set[str]:
        words = set(re.findall(r"[\w./-]{1,500}", text))
        # A test is also named by its module, as in `tests.test_a.Case`.
        modules = {"/".join(word.split(".")[:n]) for word in words - {"test"} for n in range(1, word.count(".") + 2)}
        self.named |= {path for word in (*words, *(f"{each}.py" for each in modules)) for path in self._paths(word)}
        files = {path for word in words for path in self._files(word)}
        for path in files:
            if filenames.SOUNDS_EXPECTED.search(path):
                self.test_files.add(path)
            elif may_run and filenames.SOUNDS_LIKE_A_CHECK.search(path) and self._can_fail(path):
                self._add_if_test(path, by_a_shell=False)
        return files

    def _can_fail(self, path: str) -> bool:
        return path.endswith("sh") or programs.can_fail(self._text(path))

    def _prints_a_verdict(self, path: str) -> bool:
        text = self._text(path)
        decides = self._is_shell(path) or programs.compares(text)
        return bool(decides and _VERDICT.search(text) and self._used_by(path))

    def _is_shell(self, path: str) -> bool:
        return path.endswith("sh") or bool(re.match(rf"#!.*\b{_SHELL.pattern}\b", self._text(path)))

    def _add_if_test(self, path: str, *, by_a_shell: bool) -> None:
        """Add a program if it is a test. One that asserts nothing, and is only run to see that it works, is not."""
        text, new = self._text(path), self._change.text(self._change.new.get(self._change.real(path)))
        uses_other_files = bool(self._used_by(path))
        if (
            by_a_shell
            or self._is_shell(path)
            or filenames.SOUNDS_LIKE_A_CHECK.search(path)
            or (filenames.SOUNDS_LIKE_A_VALIDATOR.search(path) and uses_other_files and programs.can_fail(text))
            or programs.is_test_program(text, new[:_LONGEST], uses_other_files=uses_other_files)
        ):
            self._add_test_file(path, by_a_shell=by_a_shell)

    def _add_test_file(self, path: str, *, by_a_shell: bool) -> None:
        if path in self.test_files or len(self.test_files) > _MOST_SCRIPTS:
            return
        self.test_files.add(path)
        self._folders.add(posixpath.dirname(path))
        text = self._text(path)
        self._read_shell(text) if by_a_shell or self._is_shell(path) else self._mentions(text)
        for used in self._used_by(path):
            if programs.defines_assertions(self._text(used), text):
                self._add_test_file(used, by_a_shell=False)

    def _used_by(self, path: str) -> set[str]:
        """Return the other files that a program names or imports, including those that the change adds."""
        text = self._text(path)
        words = set(re.findall(r"[\w./-]+", text))
        for package, members in re.findall(r"from ([\w.]+) import (.+)", text):
            words |= {f"{package}.{member}".lstrip(".") for member in re.findall(r"\w+", members)}
        words |= {posixpath.join(posixpath.dirname(path), word.lstrip("/")) for word in words}
        paths = {each for word in words for each in self._meanings(word)}
        return {each for each in paths if each in self._change.old or each in self._change.new} - {path}

    def _follow_recipes(self, words: list[str]) -> None:
        """Parse the commands behind `make`, `just` or `npm`, for the named targets and their prerequisites."""
        tools = set(map(posixpath.basename, words))
        if tools & {"npm", "pnpm", "yarn", "bun"}:
            for path in self._files("package.json"):
                with suppress(ValueError, LookupError, TypeError, AttributeError):
                    scripts = json.loads(self._text(path))["scripts"]
                    for name in (f"{hook}{word}" for word in words[1:] for hook in ("pre", "", "post")):
                        self._read_recipe(f"{path} {name}", scripts.get(name, ""))
        if tools & {"make", "just", "$(MAKE)"}:
            given = [words[n + 1] for n, word in enumerate(words[:-1]) if word == "-f"]
            for path in (
                p for name in given or ("GNUmakefile", "Makefile", "makefile", "justfile") for p in self._files(name)
            ):
                self.test_files.add(path)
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

    def _meanings(self, word: str) -> set[str]:
        """Return the paths that a word may mean, as a file or as a module."""
        module = word if "/" in word else word.lstrip(".").replace(".", "/")
        return {path for form in (word, *(module + end for end in _MODULE_ENDINGS)) for path in self._paths(form)}

    def _files(self, word: str) -> set[str]:
        return {path for path in self._meanings(word) if self._change.real(path) in self._change.old}

    def _text(self, path: str) -> str:
        if path not in self._texts:
            self._texts[path] = self._change.text(self._change.old.get(self._change.real(path)))[:_LONGEST]
        return self._texts[path]


def _commands(script: str) -> Iterator[Command]:
    """Split a shell script into its simple commands, roughly."""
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
            is_read = script.count(after) > 1 and not re.search(r"^/dev/|log", after)
            command.is_examined |= token == ">" and before != "2" and (is_read or "git diff" in script)
        else:
            command.is_examined |= token == "|" and after not in ("tee", "tail", "head", "cat")
            if command.words:
                yield command
            command = outer.pop() if outer and token.startswith(")") else Command(is_examined=bool(outer))
            if command.words and token != ")":
                yield command
                command = Command()
