"""Compare, test by test, a check that fails both on the base and with a change."""

import re
from collections import Counter
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field

from tasks.steps import CheckStep, Report
from workers.results.harness import chains

_WANTS_GREEN = re.compile(
    r"""\b(fix|repair|mend)\ ((the|all|our|this|these|a|any)\ )*((failing|broken|red|flaky)\ (\w+\ )?|unit\ )?
          (tests?|checks|CI|build)\b(?![./-]\w)
      | \b(make|get|turn)\ (?!sure)((the|all|our)\ )*(\w+\ )?(tests?|checks?|suite|CI|build)\ (to\ )?(pass|green)
      | \b(tests?|suite|CI|build)\ (is\ |are\ )?(fails?|failing|failed|red|broken)\b
      | 修复?.{0,4}测试 | 测试.{0,4}(失败|不通过|没通过) | 让.{0,6}测试.{0,2}通过""",
    re.VERBOSE | re.IGNORECASE,
)
_FILE = re.compile(r"(?<![\w./-])`?([\w./-]+\.\w+)`?", re.ASCII)


@dataclass(frozen=True)
class Comparison:
    # Why the change may have broken more than the reports show: the name of a text in messages/doubts.j2.
    doubt: str = ""
    # The tests that fail in both runs, only on the base, and only with the change.
    still: list[str] = field(default_factory=list)
    fixed: list[str] = field(default_factory=list)
    new: list[str] = field(default_factory=list)
    # The change is certainly at fault.
    is_worse: bool = False

    @property
    def breaks_nothing(self) -> bool:
        return not (self.doubt or self.is_worse)


def compare(before: CheckStep, after: CheckStep, reads: Iterable[chains.Read]) -> Comparison:
    """`reads` give the files of the trees that ran."""
    old, new = before.tests, after.tests
    if before.stopped or after.stopped:
        return Comparison("stopped", is_worse=not before.stopped)
    if old is None or new is None or old.runner != new.runner:
        return Comparison("crash" if old else "no_report")
    was, now = Counter(old.failed), Counter(new.failed)
    of_command = (chains.doubt(before.command, old.runner, read) for read in reads)
    of_base = old.doubt or next(filter(None, of_command), "")
    # Mocha exits with the number of failures. Another change of the code is a crash, or another program's failure.
    crashed = after.exit_code not in (before.exit_code, min(len(new.failed), 255))
    doubt = of_base or new.doubt or "crash" * crashed or _lost_tests(old, new)
    still, gone, added = (sorted(each.elements()) for each in (was & now, was - now, now - was))
    return Comparison(doubt, still, [] if doubt else gone, added, is_worse=bool(added) and not of_base)


def _lost_tests(old: Report, new: Report) -> str:
    if new.skipped > old.skipped or new.ran < old.ran or new.passed < old.passed:
        return "fewer"
    return "" if new.passed else "none_pass"


def is_asked_for(tests: Collection[str], runner: str, request: str) -> bool:
    """Say whether a request names one of these tests, or asks for failing tests or their file to be fixed."""
    files = {re.split("::| [>›] ", test)[0].rpartition("/")[2] for test in tests}
    # "Make tests/test_shop.py pass" is read as "Make tests pass".
    plainly = _FILE.sub(lambda found: "tests" if found[1].rpartition("/")[2] in files else found[0], request)
    names = {_own_name(test, runner) for test in tests}
    # A name such as "adds" is an ordinary word too.
    telling = (name for name in names if len(name) > 5 and re.search(r"[\W_]|[a-z][A-Z]", name) and name in request)
    return bool(_WANTS_GREEN.search(plainly)) or any(
        re.search(rf"(?<!\w){re.escape(name)}(?!\w)", request, re.ASCII) for name in telling
    )


def _own_name(test: str, runner: str) -> str:
    """Return a test's name without its file, suite or parameters."""
    if runner == "go":
        return test.partition(" ")[2].partition("/")[0]
    if runner in ("pytest", "unittest", "cargo", "maven"):
        return re.split(r"::|\.", re.split(r"[ (\[]", test)[0])[-1]
    return re.split(" [>›] ", test)[-1]
