"""Work that recurs, each with its next run by the clocks of its own zone."""

from django.contrib import admin
from unfold.decorators import display

from superagent.console.admin.base import ReadOnly
from superagent.console.admin.cells import link, short
from tasks.actions import schedules
from tasks.models import Schedule


@admin.register(Schedule)
class ScheduleAdmin(ReadOnly):
    list_display = ["name", "cron", "timezone", "next_run", "short_goal", "project", "enabled", "its_last_task"]
    list_select_related = ["project"]
    list_filter = ["enabled", "project"]
    search_fields = ["name", "goal"]
    fields = [
        *("name", "cron", "timezone", "next_run", "enabled"),
        *("goal", "project", "role", "created_by", "its_last_task"),
    ]

    @display(description="next run", ordering="next_at")
    def next_run(self, schedule: Schedule) -> str:
        moment = schedules.next_run(schedule)
        return f"{moment:%a %Y-%m-%d %H:%M %Z}" if moment else "-"

    @display(description="goal")
    def short_goal(self, schedule: Schedule) -> str:
        return short(schedule.goal)

    @display(description="last Task")
    def its_last_task(self, schedule: Schedule) -> str:
        return link("task", schedule.last_task_id)
