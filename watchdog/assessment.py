"""Assess one Task: run the detectors, decide whether to ask the judge, and intervene if needed."""

from dataclasses import replace

from tasks.actions.governance import watches
from tasks.models import Intervention, Task, Watch
from tasks.policy import Policy
from tasks.text.templates import render_macro
from watchdog import escalation, interventions, judge
from watchdog.detectors import Finding, detect
from watchdog.escalation import Trouble
from watchdog.recent_actions import RecentActions

# All of these count actions, so a Task that does nothing costs nothing.
COOL_DOWN = 4
DOUBTFUL_COOL_DOWN = 10
RECOVERED = 12
JUDGE_EVERY = 30


class Assessment:
    def __init__(
        self, task: Task, watch: Watch, config: Policy, recent: RecentActions, earlier: list[Intervention]
    ) -> None:
        self.task, self.watch, self.config = task, watch, config
        self.recent, self.earlier = recent, earlier
        self.last: Intervention | None = self.earlier[0] if self.earlier else None
        self.finding = detect(list(self.recent.actions))
        self.since_last = self.recent.since(self.last.step) if self.last else len(self.recent.steps)
        self.since_judged = self.recent.since(watch.judged_step)
        self.suspicion = (
            _trouble(self.finding, self.recent) if self.finding and self._cool_down_is_over(self.finding) else None
        )

    def _cool_down_is_over(self, finding: Finding) -> bool:
        """Give the Worker time to follow the last intervention, and trust the judge's last verdict for a while."""
        if finding.exact:
            return self.last is None or self.since_last >= COOL_DOWN
        after_judge = not self.watch.judged_step or self.since_judged >= DOUBTFUL_COOL_DOWN
        return after_judge and (self.last is None or self.since_last >= DOUBTFUL_COOL_DOWN)

    def _has_recovered(self) -> bool:
        """Run the detectors at each of the latest actions, because a loop may show at only one action in several."""
        actions = list(self.recent.actions)
        return self.since_last >= RECOVERED and not any(detect(actions[: -back or None]) for back in range(RECOVERED))

    def needs_judge(self) -> bool:
        if self.finding:
            return self.suspicion is not None and not self.finding.exact
        # If only the judge saw the problem, only the judge can tell that it is over.
        unsettled = self.last and self.last.helped is None and self.last.finding in ("looping", "drifting")
        return min(self.since_judged, self.since_last) >= (DOUBTFUL_COOL_DOWN if unsettled else JUDGE_EVERY)

    def conclude(self, verdict: judge.Verdict | None) -> None:
        trouble = self.suspicion
        if verdict and verdict.state == "progressing":
            trouble = None
        elif verdict and trouble:
            trouble = replace(trouble, advice=verdict.advice or "")
        elif verdict:
            seen = render_macro(interventions.TEXTS, "judged", state=verdict.state)
            since = self.recent.steps[-min(judge.ACTIONS, len(self.recent.steps))] - 1
            trouble = Trouble(verdict.state, escalation.Cause.PLAN, seen, since, verdict.advice or "")
        if trouble:
            interventions.intervene(self.task, trouble, self.earlier, self.config)
        elif self.last and self.last.helped is None and (verdict or self._has_recovered()):
            watches.conclude(self.last, helped=True)
        self.watch.step = self.recent.last_step


def _trouble(finding: Finding, recent: RecentActions) -> Trouble:
    seen = render_macro(interventions.TEXTS, "seen", finding=finding)
    cause = escalation.diagnose(list(recent.errors)[finding.first :])
    return Trouble(finding.detector, cause, seen, recent.steps[finding.first] - 1)
