"""Quiet hours and digest times, which are wall-clock times in a Project's zone."""

from datetime import datetime, time, timedelta
from zoneinfo import ZoneInfo


def next_of(times: list[str], zone: str, now: datetime) -> datetime:
    """Return the first of these times of day that comes after `now`."""
    today = now.astimezone(ZoneInfo(zone)).date()
    days = (today, today + timedelta(days=1))
    moments = (datetime.combine(day, time.fromisoformat(at), ZoneInfo(zone)) for day in days for at in times)
    return min(moment for moment in moments if moment > now)


def after_quiet(quiet_hours: str, zone: str, moment: datetime) -> datetime:
    """Return `moment`, or the end of the quiet hours (such as 22:00-08:00) if it falls within them."""
    if not quiet_hours:
        return moment
    start, end = (next_of([at], zone, moment) for at in quiet_hours.split("-"))
    return end if end < start else moment
