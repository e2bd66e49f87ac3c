"""Approvals, Quotas, configuration, schedules, retention and the Watchdog's records."""
