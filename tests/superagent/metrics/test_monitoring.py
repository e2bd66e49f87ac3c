"""k8s/monitoring/, against what /metrics really serves and against promtool."""

import json
import re
import subprocess

import pytest
import yaml
from prometheus_client.parser import text_string_to_metric_families

from tests.stack import ROOT
from tests.stand_ins import debian

ALERTS = ROOT / "k8s/monitoring/alerts.yaml"
RULES = {rule["alert"]: rule for rule in yaml.safe_load(ALERTS.read_text())["groups"][0]["rules"]}
PANELS = json.loads((ROOT / "k8s/monitoring/dashboard.json").read_text())["panels"]
QUERIES = [target["expr"] for panel in PANELS for target in panel["targets"]]

# A value a minute, for two hours.
WELL = {
    'up{job="superagent"}': "1x120",
    "superagent_watchdog_scan_age_seconds": "2x120",
    "superagent_paused": "0x120",
    'superagent_backlog_age_seconds{queue="route"}': "5x120",
    'superagent_effects_undelivered{state="failed"}': "3x120",
    'superagent_events{verdict="unjudged"}': "0x120",
    'superagent_events{verdict="started"}': "9x120",
    'superagent_alarms{kind="unanswered_approvals"}': "1x120",
}
SLOW = {'superagent_backlog_age_seconds{queue="route"}': "0+60x120"}
TROUBLES = [
    (None, {}),
    (None, {'up{job="superagent"}': "1x118 0 0"}),
    ("SuperagentDown", {'up{job="superagent"}': "1x100 0x19"}),
    ("SuperagentDown", {'up{job="superagent"}': "1x100 stale"}),
    ("SuperagentWatchdogSilent", {"superagent_watchdog_scan_age_seconds": "0+60x120"}),
    ("SuperagentQueueUnserved", {'superagent_alarms{kind="no_consumer"}': "1x120"}),
    ("SuperagentQueueSlow", SLOW),
    ("SuperagentPaused", {"superagent_paused": "1x120", **SLOW}),
    ("SuperagentNoExecutor", {'superagent_alarms{kind="no_executor"}': "1x120"}),
    ("SuperagentModelFailing", {'superagent_alarms{kind="model_errors"}': "1x120"}),
    ("SuperagentChannelFailing", {'superagent_alarms{kind="stuck_effects"}': "1x120"}),
    ("SuperagentEffectLost", {'superagent_effects_undelivered{state="failed"}': "3x100 4x19"}),
    ("SuperagentEventsUnjudged", {'superagent_events{verdict="unjudged"}': "2x120"}),
]


def promtool(*arguments, given=b""):
    program = debian.unpacked("promtool", ["prometheus"]) / "usr/bin/promtool"
    done = subprocess.run([program, *arguments], input=given, capture_output=True)
    assert done.returncode == 0, (done.stdout + done.stderr).decode()


def test_alerts_and_panels_name_only_series_that_are_served(db, client):
    families = text_string_to_metric_families(client.get("/metrics").content.decode())
    served = [sample for family in families for sample in family.samples]
    for query in [*QUERIES, *(rule["expr"] for rule in RULES.values())]:
        for name, selector in re.findall(r"(superagent_\w+)(\{.*?\})?", query):
            labels = set(re.findall(r'(\w+)="(.*?)"', selector))
            # A figure has no parts until a Task has ended.
            grouping = set(re.findall(rf"by \((\w+)\) \({name}", query)) - {"part"}
            assert any(
                each.name == name and labels <= each.labels.items() and grouping <= each.labels.keys()
                for each in served
            ), query


def test_the_manual_says_what_to_do_for_each_alert():
    assert set(re.findall(r"^\| `(Superagent\w+)`", (ROOT / "docs/guides/monitor.md").read_text(), re.M)) == set(RULES)


@pytest.mark.slow
def test_promtool_takes_the_rules_the_dashboards_queries_and_the_metrics(db, client, tmp_path):
    rules = [{"record": f"panel:{number}", "expr": query} for number, query in enumerate(QUERIES)]
    (tmp_path / "panels.yaml").write_text(json.dumps({"groups": [{"name": "panels", "rules": rules}]}))
    promtool("check", "rules", ALERTS, tmp_path / "panels.yaml")
    promtool("check", "metrics", given=client.get("/metrics").content)


@pytest.mark.slow
def test_each_trouble_fires_its_own_alert_and_no_other(tmp_path):
    assert {alert for alert, _ in TROUBLES} == {None, *RULES}
    tests = [
        {
            "interval": "1m",
            "input_series": [{"series": name, "values": values} for name, values in (WELL | series).items()],
            "promql_expr_test": [
                {
                    "expr": 'count by (alertname) (ALERTS{alertstate="firing"})',
                    "eval_time": "2h",
                    "exp_samples": [{"labels": f'{{alertname="{alert}"}}', "value": 1}] if alert else [],
                }
            ],
        }
        for alert, series in TROUBLES
    ]
    (tmp_path / "tests.yaml").write_text(json.dumps({"rule_files": [str(ALERTS)], "tests": tests}))
    promtool("test", "rules", tmp_path / "tests.yaml")
