"""Tell a test program from a product program that merely contains `raise` or `assert`."""

import re

_FAILS = re.compile(r"\b(assert\w*|raise|throw|die|exitCode)\b|\b(exit|SystemExit)\((?!\)|0\)|main\()")
_FRAMEWORK = re.compile(r"\b(unittest|pytest|subprocess|child_process|node:test)\b|(?<![.\w])(?<!def )expect\(")
_COMPARES = re.compile(r"(?<!__name__ )(?<!main )[=!]=(?!=? ?module)")
_DEFINES = re.compile(
    r"""^(?:export\ |async\ )*(?:(?:def|class|function|sub)\ (\w+)
                                | (?:const\ |let\ |(?:module\.)?exports\.)(\w+)\ =\ (?:async\ )?(?:function|.*=>)
                                | (\w+)\ ?\(\)\s*[{(])""",
    re.VERBOSE | re.MULTILINE,
)
_ASSERTION = re.compile(r"(?i)assert(_?(eq|not|true|false|same|output|contains)\w*)?|(expect|check|must)_?(eq|same)\w*")
_MAYBE_ASSERTION = re.compile(r"(?i)(assert|expect|must|test)\w*|check|verify|eq|equals?|same|ok|fail")


def can_fail(text: str) -> bool:
    return bool(_FAILS.search(text) or _FRAMEWORK.search(text))


def is_test_program(old: str, new: str, *, uses_other_files: bool) -> bool:
    """Check whether a program tests other files, or tests itself and the change weakens those tests."""
    if _FRAMEWORK.search(old):
        return True
    expected = _expectations(old)
    only_guards = _functions(old) and not compares(old) and all(re.search("raise|throw", each) for each in expected)
    if expected and uses_other_files and not only_guards:
        return True
    return bool(expected) and (not expected <= _expectations(new) or new.count("exit") > old.count("exit"))


def compares(text: str) -> bool:
    return bool(_COMPARES.search(text))


def defines_assertions(text: str, caller: str) -> bool:
    """Check whether `caller` uses an assertion that `text` defines. A caller that cannot fail by itself must do so."""
    called = _functions(text) & set(re.findall(r"\w+", caller))
    fails_by_itself = re.search(r"\b(assert|raise|throw|exit|grep|diff|cmp|test) |\b(assert|exit)[(.]|\[ ", caller)
    return any(
        _ASSERTION.fullmatch(name) or (not fails_by_itself and _MAYBE_ASSERTION.fullmatch(name)) for name in called
    )


def _functions(text: str) -> set[str]:
    return {"".join(groups) for groups in _DEFINES.findall(text)}


def _expectations(text: str) -> set[str]:
    """Return the statements that fail the program, each with its condition. Argument checks do not count."""
    found, function, before = set(), "", ""
    for line in filter(str.strip, text.splitlines()):
        if line[0].isalpha():
            function = "".join(_functions(line))
        guard = before if re.match(r"\s*(\} )?(if|elif|else|except|catch|unless)\b", before) else ""
        statement, before = f"{guard.strip()} {line.strip()}", line
        in_product = function not in ("", "main") and not _MAYBE_ASSERTION.fullmatch(function)
        is_plain = re.match(r" (raise|throw)\b(?!.*\b(if|unless)\b)|.*(\bargv\b|NotImplemented)", statement)
        if _FAILS.search(line) and not (in_product or is_plain or re.match(r"\s*(#|//|import |from )", line)):
            found.add(statement)
    return found
