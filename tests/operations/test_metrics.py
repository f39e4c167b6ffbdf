"""A real Prometheus scrapes the gateway, and answers the dashboard's and the alerts' queries."""

from __future__ import annotations

import json
import os
import re
import urllib.parse
from pathlib import Path

from world import REPOSITORY, World, eventually, fetch, free_port

PROGRAMS = Path(os.environ["PROMETHEUS_PROGRAMS"])
MONITORING = REPOSITORY / "deploy/monitoring"


class Metrics(World):
    def test_promtool_accepts_the_rules_and_sees_each_fire(self) -> None:
        self.run_program(PROGRAMS / "promtool", "check", "rules", MONITORING / "alerts.yaml")
        self.run_program(PROGRAMS / "promtool", "test", "rules", Path(__file__).with_name("alerts.yaml").resolve())

    def test_every_query_of_the_dashboard_has_data(self) -> None:
        token = self.skillcell("token", "create", "prometheus", "--scope", "metrics").strip()
        self.serve()
        job = {"job_name": "skillcell", "authorization": {"credentials": token}}
        settings = {
            "global": {"scrape_interval": "500ms", "evaluation_interval": "500ms"},
            "rule_files": [str(MONITORING / "alerts.yaml")],
            "scrape_configs": [job | {"static_configs": [{"targets": [self.address]}]}],
        }
        address, file = f"127.0.0.1:{free_port()}", self.write("prometheus.yaml", json.dumps(settings))
        self.start(
            PROGRAMS / "prometheus",
            f"--config.file={file}",
            f"--web.listen-address={address}",
            f"--storage.tsdb.path={self.root}/data",
        )

        def values(query: str) -> list[str]:
            query = query.replace("$skill", ".*").replace("$__rate_interval", "1m")
            text = fetch(f"http://{address}/api/v1/query?{urllib.parse.urlencode({'query': query})}")
            assert b'"success"' in text, (query, text)
            return [row["value"][1] for row in json.loads(text)["data"]["result"] if row["value"][1] != "NaN"]

        panels = json.loads((MONITORING / "dashboard.json").read_text())["panels"]
        queries = [target["expr"] for panel in panels for target in panel["targets"]]
        self.assertGreater(len(queries), 15)

        def all_have_data() -> bool:
            self.make_traffic()
            self.assertEqual([query for query in queries if not values(query)], [])
            return True

        eventually(lambda: values("up") == ["1"])
        eventually(all_have_data)
        eventually(lambda: values('ALERTS{alertname="SkillViolations", alertstate="firing", skill="report"}'))
        for name in set(re.findall(r"skills_\w+", (MONITORING / "alerts.yaml").read_text())):
            self.assertTrue(values(name), name)
        page = fetch(f"http://{self.address}/metrics").decode()
        self.run_program(PROGRAMS / "promtool", "check", "metrics", stdin=page)
