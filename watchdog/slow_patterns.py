"""Find stored patterns that RE2 cannot run. They run with a time limit until someone rewrites them."""

from collections.abc import Iterator

from tasks.actions.governance.watches import Fault
from tasks.models import Project, Rule
from tasks.text.patterns import is_linear

KIND = "slow_pattern"
_ADVICE = "Rewrite it; applying it again says what RE2 lacks."


def faults() -> Iterator[Fault]:
    for id, name, patterns in Project.objects.exclude(redact=[]).values_list("id", "name", "redact"):
        if not all(map(is_linear, patterns)):
            text = f"RE2 cannot run a `redact` pattern of {name}, so a text is hidden if matching it times out."
            yield Fault(KIND, f"project {name}", f"{text} {_ADVICE}", id)
    for name, patterns in Rule.objects.filter(enabled=True, when__has_key="text").values_list("name", "when__text"):
        if not all(is_linear(each, ignore_case=True) for each in patterns):
            text = f"RE2 cannot run a pattern of the Rule {name}, so a text does not match if matching times out."
            yield Fault(KIND, f"rule {name}", f"{text} {_ADVICE}")
