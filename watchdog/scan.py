"""The Watchdog's loop. It reads only PostgreSQL, and only Tasks that are at work; two at once do no harm."""

import logging
import threading
from concurrent.futures import Future, ThreadPoolExecutor, wait

from django.db import InterfaceError, OperationalError
from django.db.models import F, QuerySet
from django.db.models.functions import Coalesce

from tasks import policy, tracing
from tasks.actions.governance import platform, watches
from tasks.models import Task
from tasks.policy import Policy
from watchdog import hung_calls, interventions, judge, platform_health, recent_actions
from watchdog.assessment import Assessment

# No finding fits in fewer Steps.
FIRST_STEP = 8
JUDGES = 8
AT_ONCE = 25

logger = logging.getLogger(__name__)
_judges = ThreadPoolExecutor(JUDGES, "judge")
_free_judges = threading.BoundedSemaphore(JUDGES)


def _unread() -> QuerySet[Task, tuple[str, int]]:
    at_work = Task.objects.filter(watches.AT_WORK, ended_at=None, last_step__gte=FIRST_STEP)
    return at_work.values_list("id", F("last_step") - Coalesce("watch__step", 0))


def scan_tasks(*, patient: bool = False) -> None:
    """The judge is slow, so it works on beside later scans, unless the caller is `patient`."""
    rules = policy.current()
    unread = dict(_unread())
    recent_actions.keep_only(unread.keys())
    due = [] if rules.paused else [id for id, steps in unread.items() if steps]
    judging = [each for at in range(0, len(due), AT_ONCE) for each in _look_at(due[at : at + AT_ONCE], rules)]
    platform.note_scan()
    if patient:
        wait(judging)


def scan_fleet() -> None:
    rules = policy.current()
    watches.forget_ended()
    if not rules.paused:
        hung_calls.look(rules)
    watches.sync_alarms(platform_health.faults(rules))


def _look_at(task_ids: list[str], rules: Policy) -> list[Future[None]]:
    """Most Tasks are well, so all that a look needs is read for many at once."""
    taken = {watch.task_id: watch for watch in watches.take(task_ids)}
    tasks = list(Task.objects.filter(id__in=taken).select_related("role", "project"))
    rows, earlier, judging = recent_actions.unread(tasks), interventions.latest(list(taken)), {}
    for task in tasks:
        try:
            look = Assessment(
                task, taken[task.id], rules, recent_actions.read(task.id, rows[task.id]), earlier[task.id]
            )
            if not look.wants_the_judge():
                look.conclude(None)
            elif _free_judges.acquire(blocking=False):
                judging[task.id] = _judges.submit(_with_the_judge, look)
        except (OperationalError, InterfaceError):
            raise
        except Exception:
            # One Task's odd history must not keep the others unwatched.
            logger.exception("The Watchdog could not read Task %s", task.id)
            taken[task.id].step = task.last_step
    watches.leave(*(watch for id, watch in taken.items() if id not in judging))
    return list(judging.values())


def _with_the_judge(look: Assessment) -> None:
    try:
        suspicion = look.suspicion.seen if look.suspicion else ""
        look.watch.judged_step = look.trail.last_step
        with tracing.judging(look.task):
            look.conclude(judge.ask(look.task, look.trail, suspicion, look.rules))
        watches.leave(look.watch)
    except Exception:
        logger.exception("The Watchdog could not judge Task %s", look.task.id)
    finally:
        _free_judges.release()
