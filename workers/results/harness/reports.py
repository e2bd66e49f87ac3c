"""Read which tests failed from a test runner's output. Whatever is not understood becomes the report's `doubt`."""

import re
from collections import Counter
from dataclasses import replace

from tasks.steps import Report

MOST_FAILED = 2000
NAME_CHARACTERS = 500

_ESCAPES = re.compile(r"\x1b\[[\d;?]*[A-Za-z]|\r")
_CUT = re.compile(r"^\[… [\d,]+ bytes cut", re.MULTILINE)
_COVERAGE = re.compile(r"(?i)required test coverage .* not reached|coverage .*threshold|threshold .* not met")


def read(output: str) -> Report | None:
    """Return the report in the output of a run that failed, or None if it has none."""
    text = "\n".join(line[:2000].rstrip() for line in _ESCAPES.sub("", output).split("\n")) + "\n"
    found = [report for reader in _READERS if (report := reader(text))]
    if not found:
        return None
    report = found[0]
    doubt = _doubt(
        # Tests that start another runner show its report in their captured output.
        unclear=(len(found) > 1 and report.runner != "pytest") or len(report.failed) > MOST_FAILED or _CUT.search(text),
        other=not report.doubt and (not report.failed or _COVERAGE.search(text)),
    )
    failed = sorted(name[:NAME_CHARACTERS] for name in report.failed)[:MOST_FAILED]
    return replace(report, failed=failed, doubt=report.doubt or doubt)


def _doubt(**signs: object) -> str:
    return next((name for name, sign in signs.items() if sign), "")


def _all(pattern: str, text: str) -> list[re.Match[str]]:
    return list(re.finditer(pattern, text, re.MULTILINE))


def _names(pattern: str, text: str) -> list[str]:
    return [found[1] for found in _all(pattern, text)]


def _counts(text: str) -> Counter[str]:
    """Read a summary such as "2 failed, 1 passed"."""
    return Counter({word: int(number) for number, word in re.findall(r"\b(\d{1,9}) ([a-z]+)", text)})


def _pytest(text: str) -> Report | None:
    if summaries := _names(r"^=* ?((?:\d+ [a-z ]+, )*\d+ [a-z ]+) in [\d.]+(?:s| seconds)[ (\d:)]*=*$", text):
        counts = _counts(summaries[-1].replace("subtests ", "subtests_"))
    elif marks := Counter("".join(_names(r"^([.FEsxX]+) +\[ *\d+%\]$", text))):  # -qq prints no summary.
        words = {".": "passed", "F": "failed", "E": "errors", "s": "skipped", "x": "xfailed", "X": "xpassed"}
        counts = Counter({words[mark]: number for mark, number in marks.items()})
    else:
        return None
    wanted = counts["failed"] + counts["error"] + counts["errors"]
    _, heading, summary = text.rpartition("= short test summary info =")
    # A parameter may contain " - ", which otherwise starts the message.
    name = r"^(?:FAILED|ERROR|SUBFAIL(?:ED)?([\[(].*[\])])?) ([^\s\[]+(?:\[.*?\])?)(?: - .*)?$"
    failed = [f"{each[2]} {each[1] or ''}".strip() for each in _all(name, summary if heading else "")]
    if len(failed) != wanted:  # An option such as -rs replaces that list.
        failed = _names(r"^_+ (?!_ )(.+?) _+$", text)
    doubt = _doubt(
        loading=_all(
            r"^_+ ERROR collecting |errors? during collection|^collected .* / \d+ error|^ERROR \S+\.py$", text
        ),
        crash=_all(r"^INTERNALERROR>|crashed while running|node down: ", text),
        bail=_all(r"^!{3,} .* !{3,}$", text),
        unclear=len(failed) != wanted,
    )
    passed = counts["passed"] + counts["xpassed"]
    return Report("pytest", failed, passed, passed + counts["failed"], counts["skipped"] + counts["xfailed"], doubt)


def _unittest(text: str) -> Report | None:
    if not (summaries := _all(r"^Ran (\d{1,9}) tests? in [\d.]+s\n\n(?:OK|FAILED)(.*)", text)):
        return None
    counts = Counter({word: int(n) for word, n in re.findall(r"([a-z][a-z ]*)=(\d{1,9})", summaries[-1][2])})
    failed = _names(r"^={70}\n(?:FAIL|ERROR|UNEXPECTED SUCCESS): (.+)", text)
    skipped = counts["skipped"] + counts["expected failures"]
    doubt = _doubt(
        loading=any(re.search(r"_FailedTest|^(setUp|tearDown)(Class|Module) ", name) for name in failed),
        unclear=len(summaries) > 1
        or len(failed) != counts["failures"] + counts["errors"] + counts["unexpected successes"],
    )
    ran = int(summaries[-1][1]) - skipped
    # Each subtest is listed by itself, after its test's name.
    return Report("unittest", failed, ran - len({name.partition(")")[0] for name in failed}), ran, skipped, doubt)


def _jest(text: str) -> Report | None:
    if not (summaries := _all(r"^Test Suites: (.+)\nTests: +(.+)", text)):
        return None
    counts, file, failed = _counts(summaries[-1][2]), "", []
    for line in _all(r"^(?:PASS|FAIL) +(.+?)(?: \([\d.]+ m?s.*\))?$|^  ● (.+)", text.partition("\nSummary of all")[0]):
        file = line[1] or file
        if line[2] and line[2] != "Console":
            failed.append(f"{file.removeprefix('./')} › {line[2]}")
    if len(failed) > counts["failed"]:  # A test is listed again for an error in its `afterEach`.
        failed = list(dict.fromkeys(failed))
    doubt = _doubt(
        loading="● Test suite failed to run" in text,
        bail=" of " in summaries[-1][1],
        unclear=len(summaries) > 1 or len(failed) != counts["failed"],
    )
    ran = counts["passed"] + counts["failed"]
    return Report("jest", failed, counts["passed"], ran, counts["skipped"] + counts["todo"], doubt)


def _vitest(text: str) -> Report | None:
    if not (summaries := _all(r"^ Test Files +(.+) \((\d+)\)\n +Tests +(.+?)(?: \((\d+)\))?$", text)):
        return None
    files, all_files, tests, all_tests = summaries[-1].groups()
    counts, failed = _counts(tests), _names(r"^ FAIL +(.+)", text)
    if len(failed) > counts["failed"]:
        failed = list(dict.fromkeys(failed))
    doubt = _doubt(
        loading=_all(r"⎯ Failed Suites ", text),
        crash=_all(r"⎯ Unhandled Errors ⎯|^Type Errors +\d", text),
        bail=(str(_counts(files).total()), str(counts.total())) != (all_files, all_tests),
        unclear=len(summaries) > 1 or len(failed) != counts["failed"],
    )
    ran = counts["passed"] + counts["failed"]
    return Report("vitest", failed, counts["passed"], ran, counts.total() - ran, doubt)


def _mocha(text: str) -> Report | None:
    if not (summaries := _all(r"^  \d+ passing \(\w+\)\n(?:  \d+ pending\n)?(?:  \d+ failing\n)?", text)):
        return None
    counts = _counts(summaries[-1][0])
    titles = _names(r"^  \d+\) ((?:.*\n {7,})*?.*):\n(?: {5,6}\S|\n)", text[summaries[-1].end() :])
    failed = [" ".join(title.split()) for title in titles]
    doubt = _doubt(
        loading=any(map(_is_hook, failed)),
        crash=any("Uncaught error outside test suite" in name for name in failed),
        unclear=len(summaries) > 1 or len(failed) != counts["failing"],
    )
    return Report("mocha", failed, counts["passing"], counts["passing"] + len(failed), counts["pending"], doubt)


def _is_hook(name: str) -> bool:
    """Say whether Mocha names a hook, whose failure keeps the rest of its suite from running."""
    return bool(re.search(r'"(before|after) (all|each)" hook', name))


def _tap(text: str) -> Report | None:
    """Read TAP, as from node:test, tape and Mocha. A subtest is indented, and comes before its parent."""
    plans = _names(r"^1\.\.(\d+)$", text)
    lines = _all(r"^( *)(not )?ok \d+(?: -)? ?(.*?)( # (?i:skip|todo).*)?(?: # time=.*)?$", text)
    if not (plans and lines):
        return None
    failed, passed, skipped, parents = [], 0, 0, list[tuple[int, str]]()
    for line, earlier in zip(reversed(lines), [*reversed(lines[:-1]), None], strict=True):
        depth = len(line[1])
        parents = [*(each for each in parents if each[0] < depth), (depth, line[3])]
        if line[4]:
            skipped += 1
        elif not line[2]:
            passed += 1
        elif not (earlier and len(earlier[1]) > depth):
            failed.append(" > ".join(name for _, name in parents))
    doubt = _doubt(
        loading=any(map(_is_hook, failed)) or _all(r"^ +failureType: 'hookFailed'", text),
        crash=_all(r"^ +(exitCode|signal): |^# cancelled [1-9]|^# (Error|Warning): .*asynchronous activity", text),
        bail=_all(r"^ *Bail out!", text) or plans[-1] != str(sum(not line[1] for line in lines)),
        unclear=len(plans) > 1,
    )
    return Report("tap", failed, passed, passed + len(failed), skipped, doubt)


def _node(text: str) -> Report | None:
    """Read node:test's `spec` reporter, which is its default from Node 23."""
    if not (totals := _all(r"^ℹ (tests|pass|fail|cancelled|skipped|todo) (\d{1,9})$", text)):
        return None
    counts = Counter({each[1]: int(each[2]) for each in totals})
    failed, suites = [], list[tuple[int, str]]()
    for line in _all(r"^( *)([▶✖✔]) (.+?)( \([\d.]+ms\))?( # .*)?$", text[: totals[0].start()]):
        here = len(line[1]), line[3]
        is_suite = here in suites
        suites = [each for each in suites if each[0] < here[0]]
        if line[2] == "▶" and not line[4]:
            suites.append(here)
        elif line[2] == "✖" and not is_suite and not line[5]:
            failed.append(" > ".join(name for _, name in [*suites, here]))
    doubt = _doubt(
        crash=counts["cancelled"] or any(re.search(r"\.[cm]?[jt]s$", name) for name in failed),
        unclear=len(totals) != len(counts) or len(failed) > counts["fail"],
    )
    ran = counts["pass"] + counts["fail"]
    return Report("node", failed, counts["pass"], ran, counts["skipped"] + counts["todo"], doubt)


def _go(text: str) -> Report | None:
    """Without -v, Go names no test that passes, so each package counts as one."""
    packages = _all(r"^(ok  |FAIL)\t(\S+)(.*)", text)
    if not packages:
        return None
    failed, start, is_cut_short = [], 0, False
    for package in packages:
        part, start = text[start : package.start()], package.end()
        names = _names(r"^ *--- FAIL: (\S+)", part) if package[1] == "FAIL" else []
        failed += [f"{package[2]} {name}" for name in names]
        is_cut_short |= package[1] == "FAIL" and not (names and _all(r"^FAIL$", part))
    doubt = _doubt(
        loading=any(package[3].endswith(" failed]") for package in packages),
        crash=is_cut_short or _all(r"^(panic|fatal error): ", text),
    )
    counts = Counter(_names(r"^ *--- (PASS|FAIL|SKIP): ", text) if "=== RUN" in text else ["PASS"] * len(packages))
    return Report("go", failed, counts["PASS"], counts["PASS"] + counts["FAIL"], counts["SKIP"], doubt)


def _cargo(text: str) -> Report | None:
    if not (results := _names(r"^test result: (?:ok|FAILED)\. (.+)", text)):
        return None
    counts = sum(map(_counts, results), Counter[str]())
    targets = _all(r"^failures:\n((?:    .+\n)+)\ntest result: .*\n+error: \w+ failed, to rerun pass .(.+).$", text)
    # The name of a documentation test has its line, which moves.
    failed = [
        f"{re.sub(r' [(]line [0-9]+[)]', '', name).strip()} ({target[2]})"
        for target in targets
        for name in target[1].splitlines()
    ]
    doubt = _doubt(
        crash=len(_all(r"^running \d+ tests?$", text)) != len(results),
        bail=not (totals := _names(r"^error: (\d+) targets? failed", text)),
        unclear=len(failed) != counts["failed"] or totals != [str(len(targets))],
    )
    return Report("cargo", failed, counts["passed"], counts["passed"] + len(failed), counts["ignored"], doubt)


def _maven(text: str) -> Report | None:
    total = r"^(?:\[\w+\] )?Tests run: (\d{1,9}), Failures: (\d{1,9}), Errors: (\d{1,9}), Skipped: (\d{1,9})"
    if not (totals := _all(rf"{total}(?:, Flakes: \d+)?$", text)):
        return None
    run, failures, errors, skipped = (sum(int(each[n]) for each in totals) for n in range(1, 5))
    failed = _names(r"^(?:\[ERROR\] )?(?!Tests run: )(\S.*?)(?: --)? +Time elapsed: .*<<< (?:FAILURE|ERROR)!$", text)
    goals = _names(r"^\[ERROR\] Failed to execute goal (\S+)", text)
    doubt = _doubt(
        # A class is named in place of a method if its set-up failed.
        loading=any(re.fullmatch(r"([a-z_]\w*\.)*[A-Z][\w$]*|initializationError.*", name) for name in failed),
        crash="The forked VM terminated" in text,
        # Modules after a red one are not built. With -q, only the hint to resume shows that there may be some.
        bail=_all(r"^\[INFO\] .* SKIPPED$", text) or (" -rf :" in text and "Reactor Summary" not in text),
        other=not goals or any("surefire" not in goal for goal in goals),
        unclear=len(failed) != failures + errors,
    )
    return Report("maven", failed, run - skipped - len(failed), run - skipped, skipped, doubt)


_READERS = _pytest, _unittest, _jest, _vitest, _mocha, _tap, _node, _go, _cargo, _maven
