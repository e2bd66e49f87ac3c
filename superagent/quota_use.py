"""How full each Quota is, as the console and the API show it."""

from collections import Counter
from dataclasses import dataclass

from tasks.actions import quotas
from tasks.models import Quota, Task
from tasks.states import Status, WaitingFor

CONCURRENT = "concurrent"
MOST_SHOWN = 5


@dataclass(frozen=True)
class Use:
    measure: str
    # The Task, Role, Project or person. Empty while no one has used any.
    name: str
    used: float
    limit: float

    @property
    def share(self) -> float:
        return min(self.used / self.limit, 1) if self.limit else 1


def standing() -> list[tuple[Quota, list[Use]]]:
    """Each Quota's fullest few uses in its present period."""
    metered = quotas.standing()
    running = _running([quota for quota, _ in metered])
    found = []
    for quota, meters in metered:
        limits = quota.limits
        uses = [Use(meter.measure, meter.name, meter.used + meter.held, limits[meter.measure]) for meter in meters]
        # A full list of Meters may have left some out, so only a shorter one shows that a measure is unused.
        if len(meters) < MOST_SHOWN:
            used = {meter.measure for meter in meters}
            uses += [Use(measure, "", 0, limit) for measure, limit in limits.items() if measure not in used]
        if quota.concurrent is not None:
            busiest = running[quota].most_common(MOST_SHOWN) or [("", 0)]
            uses += [Use(CONCURRENT, name, tasks, quota.concurrent) for name, tasks in busiest]
        found.append((quota, sorted(uses, key=lambda use: -use.share)))
    return found


def _running(every: list[Quota]) -> dict[Quota, Counter[str]]:
    """How many running Tasks each Quota binds, by whose they are."""
    counts: dict[Quota, Counter[str]] = {quota: Counter() for quota in every}
    rows = Task.objects.filter(status=Status.RUNNING).values_list("project__name", "role__name", "person", "root", "id")
    for project, role, person, root, id in rows:
        payer = quotas.Payer(project, role, person, root or id)
        for quota in quotas.binding(every, payer):
            counts[quota][getattr(payer, quota.scope)] += 1
    return counts


def parked() -> int:
    return Task.objects.filter(status=Status.NEEDS_HUMAN, waiting_for=WaitingFor.QUOTA).count()
