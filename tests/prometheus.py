"""A real Prometheus that scrapes one service and evaluates the rules in deploy/."""

import json
import subprocess
import time
from contextlib import suppress
from pathlib import Path

import httpx

from tests.kafka.broker import free_ports
from tests.service.harness import eventually

RULES = Path(__file__).parent.parent / "deploy" / "prometheus" / "rules.yml"
STEP = "1s"


class Prometheus:
    def __init__(self, folder, service_port):
        (port,) = free_ports(1)
        target = {"job_name": "surefoot", "static_configs": [{"targets": [f"127.0.0.1:{service_port}"]}]}
        config = {
            "global": {"scrape_interval": "500ms", "evaluation_interval": "500ms"},
            "rule_files": [str(RULES)],
            "scrape_configs": [target],
        }
        (folder / "prometheus.yml").write_text(json.dumps(config))
        self.http = httpx.Client(base_url=f"http://127.0.0.1:{port}/api/v1", trust_env=False)
        self._process = subprocess.Popen(
            [
                "prometheus",
                "--config.file=prometheus.yml",
                "--storage.tsdb.path=tsdb",
                f"--web.listen-address=127.0.0.1:{port}",
            ],
            cwd=folder,
            stderr=subprocess.DEVNULL,
        )

    def wait_for_scrape(self):
        def scraped():
            with suppress(httpx.HTTPError):
                return self.query("surefoot_model_version")

        eventually(scraped)

    def query(self, expression):
        return (
            self.http.get("/query", params={"query": expression}).raise_for_status().json()["data"]["result"]
        )

    def numbers(self, expression):
        """The values other than NaN that a graph of the last five minutes would show."""
        end = time.time()
        span = {"query": expression, "start": end - 300, "end": end, "step": STEP}
        found = self.http.get("/query_range", params=span).raise_for_status().json()["data"]["result"]
        return [float(value) for series in found for _, value in series["values"] if value != "NaN"]

    def firing(self):
        return {series["metric"]["alertname"] for series in self.query('ALERTS{alertstate="firing"}')}

    def close(self):
        self._process.kill()
        self._process.wait()
        self.http.close()
