import re
import subprocess

import yaml

from deploy.grafana.build import dashboards
from tests.conftest import need
from tests.deploy.dashboards import DEPLOY, annotation_queries, panel_queries
from tests.prometheus import RULES

DOCS = DEPLOY.parent / "docs"
(GROUP,) = yaml.safe_load(RULES.read_text())["groups"]
ALERTS = {rule["alert"]: rule for rule in GROUP["rules"] if "alert" in rule}


def test_the_committed_dashboards_are_what_the_sdk_builds():
    committed = {path: path.read_text() for path in DEPLOY.glob("grafana/dashboards/*")}
    assert committed == dashboards(), "run python deploy/grafana/build.py"


def test_promtool_passes_the_configuration_the_rules_and_their_tests():
    need("this test needs promtool", "promtool")
    for arguments in (["check", "config", "prometheus.yml"], ["test", "rules", "rules.test.yml"]):
        subprocess.run(["promtool", *arguments], cwd=RULES.parent, check=True)


def test_every_alert_has_a_unit_test_and_its_section_of_the_runbook():
    assert set(re.findall(r'alertname="(\w+)"', RULES.with_name("rules.test.yml").read_text())) == set(ALERTS)
    assert set(re.findall(r"^## (Surefoot\w+)$", (DOCS / "runbook.md").read_text(), re.MULTILINE)) == set(
        ALERTS
    )
    for name, alert in ALERTS.items():
        assert alert["annotations"]["runbook_url"] == f"docs/runbook.md#{name.lower()}"


def test_rules_and_dashboards_name_only_documented_metrics():
    """The unit tests make up their series, so they would pass with a misspelt name."""
    text = RULES.read_text() + str(panel_queries() + annotation_queries())
    named = {re.sub("_(bucket|count)$", "", name) for name in re.findall(r"(?<!:)surefoot_(\w+)", text)}
    assert named and named <= set(re.findall(r"^\| `(\w+)", (DOCS / "metrics.md").read_text(), re.MULTILINE))
    assert set(re.findall(r"model:[\w:]+", text)) == {
        rule["record"] for rule in GROUP["rules"] if "record" in rule
    }
