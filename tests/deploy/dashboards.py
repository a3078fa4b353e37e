"""The committed dashboards' queries, as Grafana would send them."""

import json
from pathlib import Path
from string import Template

from tests.prometheus import STEP

DEPLOY = Path(__file__).parents[2] / "deploy"
BOARDS = [json.loads(path.read_text()) for path in sorted(DEPLOY.glob("grafana/dashboards/*.json"))]
VARIABLES = {
    "job": "surefoot",
    "model": "default",
    "__interval": STEP,
    "__rate_interval": "4s",
    "__range": "5m",
}


def panel_queries():
    return [
        (panel["title"], Template(target["expr"]).substitute(VARIABLES))
        for board in BOARDS
        for panel in board["panels"]
        if panel["type"] != "row"
        for target in panel["targets"]
    ]


def annotation_queries():
    return [
        (annotation["name"], Template(annotation["expr"]).substitute(VARIABLES))
        for board in BOARDS
        for annotation in board["annotations"]["list"]
    ]
