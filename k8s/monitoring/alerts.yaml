# Prometheus rules. docs/guides/monitor.md says what to do for each alert.
# Every web process gives the same numbers, hence `max`. The scrape job must be named superagent.
groups:
  - name: superagent
    rules:
      - alert: SuperagentDown
        expr: absent(up{job="superagent"} == 1)
        for: 3m
        labels: {severity: critical}
        annotations:
          summary: No web process answers /metrics, so web or PostgreSQL is down.
      - alert: SuperagentWatchdogSilent
        expr: max(superagent_watchdog_scan_age_seconds) > 60
        for: 3m
        labels: {severity: critical}
        annotations:
          summary: The Watchdog does not scan, so beat, Redis or the watchdog pool is down.
      - alert: SuperagentQueueUnserved
        expr: max(superagent_alarms{kind="no_consumer"}) > 0
        for: 3m
        labels: {severity: critical}
        annotations:
          summary: Work waits on a queue that no pool serves.
      - alert: SuperagentQueueSlow
        expr: max by (queue) (superagent_backlog_age_seconds) > 600 unless on () max(superagent_paused) == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The oldest work on {{ $labels.queue }} has waited {{ $value | humanizeDuration }}."
      - alert: SuperagentNoExecutor
        expr: max(superagent_alarms{kind="no_executor"}) > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: Tasks wait, and no executor reports.
      - alert: SuperagentModelFailing
        expr: max(superagent_alarms{kind="model_errors"}) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: More than a quarter of a model's calls fail.
      - alert: SuperagentChannelFailing
        expr: max(superagent_alarms{kind="stuck_effects"}) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: A channel has refused our changes for over ten minutes.
      - alert: SuperagentEffectLost
        expr: >-
          sum(max by (state) (superagent_effects_undelivered))
          > sum(max by (state) (superagent_effects_undelivered offset 1h))
        labels: {severity: warning}
        annotations:
          summary: A message or a push was given up on within the last hour.
      - alert: SuperagentEventsUnjudged
        expr: max(superagent_events{verdict="unjudged"}) > 0
        labels: {severity: warning}
        annotations:
          summary: "The Router gave up on {{ $value }} Events within the last hour."
      - alert: SuperagentPaused
        expr: max(superagent_paused) == 1
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: Everything has been paused for an hour.
