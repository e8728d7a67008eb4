"""A real Prometheus scrapes a real daemon, and the dashboard and the alerts find their data."""

import json
import re
from functools import partial

import pytest
import yaml

from knnstream.sample import SAMPLE_STREAM
from tests.daemon.deployment import Deployment
from tests.deploy.programs import DEPLOY, output_of, program
from tests.deploy.prometheus import Prometheus

DASHBOARD = json.loads((DEPLOY / "grafana/dashboard.json").read_bytes())
GROUPS = yaml.safe_load((DEPLOY / "prometheus/alerts.yml").read_bytes())["groups"]
PANEL_QUERIES = [
    pytest.param(target["expr"], id=f"{panel['title']} {target['refId']}")
    for panel in DASHBOARD["panels"]
    for target in panel.get("targets", [])
]
ALERT_QUERIES = [
    pytest.param(rule["expr"], id=rule["alert"])
    for group in GROUPS
    for rule in group["rules"]
    # The data of these two comes from the server and the backup.
    if "alert" in rule and rule["alert"] not in ("KnnstreamCannotTeach", "KnnstreamBackupOld")
]


@pytest.fixture(scope="module")
def deployment(kafka_server, redis_server, tmp_path_factory):
    folder = tmp_path_factory.mktemp("monitored")
    with Deployment(kafka_server, redis_server.url, folder.name, folder) as deployment:
        deployment.start()
        yield deployment


@pytest.fixture(scope="module")
def prometheus(deployment):
    """It has watched the daemon take one bad message, the sample stream, a flood, corrections."""
    sample = SAMPLE_STREAM.read_bytes().splitlines()
    texts = [row["text"] for row in map(json.loads, sample[:40]) if "text" in row]
    corrections = [json.dumps({"text": text, "label": "other"}).encode() for text in texts[:10]]
    flood = [{"id": f"f{number}", "text": "the site is down"} for number in range(120)]
    with Prometheus(deployment.folder / "prometheus", deployment.daemons[0]) as server:
        # A rate needs two samples, and the series of a label begins with its first message.
        for messages in ([b"not JSON", *sample, *flood], corrections):
            deployment.process(messages)
            tagged = f"sum(knnstream_messages_total offset 2s) == {len(deployment.results())}"
            settled = f"count(knnstream_consumer_lag) and {tagged}"
            server.wait_for(partial(server.values, settled), "the counts to be scraped")
        yield server


def test_promtool_accepts_the_metrics(deployment, prometheus):
    page = deployment.daemons[0].get("/metrics")[1]
    assert "knnstream_labels_total{" in page
    output_of(program("promtool"), "check", "metrics", input=page)


@pytest.mark.parametrize("query", PANEL_QUERIES)
def test_a_panel_has_data(prometheus, query):
    for name, value in {"$namespace": ".*", "$job": "knnstream", "$__rate_interval": "5m"}.items():
        query = query.replace(name, value)
    if "teacher_checked" in query:  # This daemon has no teacher, so the share would be 0 of 0.
        query = query.replace(" / ", " + ")
    assert prometheus.values(query.replace(" offset 7d", ""))  # It has not run for a week.


def test_the_week_is_compared_with_the_one_before(tmp_path):
    [panel] = [each for each in DASHBOARD["panels"] if each["title"].startswith("Week against")]
    counts = {"late": "0+10x168 1695+15x167", "new": "0x168 1+1x167"}  # By the hour.
    series = [
        {"series": f'knnstream_labels_total{{job="$job", label="{label}"}}', "values": values}
        for label, values in counts.items()
    ]
    expected = [{"late": 2520, "new": 168}, {"late": 1680, "new": 0}, {"late": 0.5}]
    checks = [
        {
            "expr": f"round({target['expr'].replace('$namespace', '.*')}, 0.5)",
            "eval_time": "14d",
            "exp_samples": [{"labels": f'{{label="{x}"}}', "value": n} for x, n in values.items()],
        }
        for target, values in zip(panel["targets"], expected, strict=True)
    ]
    test = {"interval": "1h", "input_series": series, "promql_expr_test": checks}
    (tmp_path / "test.yml").write_text(json.dumps({"evaluation_interval": "1h", "tests": [test]}))
    output_of(program("promtool"), "test", "rules", tmp_path / "test.yml")


def test_the_dashboard_finds_the_job(prometheus):
    [variable] = [each for each in DASHBOARD["templating"]["list"] if each["name"] == "job"]
    metric, label = re.fullmatch(r"label_values\((\w+), (\w+)\)", variable["query"]).groups()
    assert prometheus.get(f"label/{label}/values", **{"match[]": metric}) == ["knnstream"]


@pytest.mark.parametrize("query", ALERT_QUERIES)
def test_an_alert_has_data(prometheus, query):
    """A well daemon passes no threshold, so each is replaced by one that any number passes."""
    unbounded, thresholds = re.subn(r"(==|>=|>) [\d.]+", "> -Inf", query)
    assert thresholds
    present = unbounded.partition(" or absent")[0]
    prometheus.wait_for(lambda: prometheus.values(present), "data")


def test_only_the_new_category_and_the_flood_raise_an_alert(prometheus):
    def firing():
        alerts = prometheus.get("alerts")["alerts"]
        return [alert["labels"]["alertname"] for alert in alerts if alert["state"] == "firing"]

    prometheus.wait_for(lambda: len(firing()) > 1, "two alerts")
    assert sorted(firing()) == ["KnnstreamNewCategory", "KnnstreamRisingTopic"]
