"""The deployment files pass their validators, and agree with each other and with the code."""

import json
import re
from pathlib import Path

import pytest
import yaml

from knnstream_daemon.config.loader import load_config
from knnstream_daemon.config.schema import Config
from tests.deploy.programs import DEPLOY, PROJECT, ROOT, output_of, program

PORT = Config().metrics.port


def read_yaml(name):
    return yaml.safe_load((DEPLOY / name).read_text(encoding="utf-8"))


def test_prometheus_accepts_the_config_and_the_alerts_fire_when_they_should():
    output_of(program("promtool"), "check", "config", DEPLOY / "prometheus/prometheus.yml")
    output_of(program("promtool"), "test", "rules", DEPLOY / "prometheus/alerts_test.yml")


def test_each_alert_has_a_test_and_advice():
    groups = read_yaml("prometheus/alerts.yml")["groups"]
    alerts = {rule["alert"] for group in groups for rule in group["rules"] if "alert" in rule}
    tests = read_yaml("prometheus/alerts_test.yml")["tests"]
    checks = [check for test in tests for check in test["alert_rule_test"]]
    assert {check["alertname"] for check in checks if "exp_alerts" in check} == alerts
    advice = (ROOT / "docs/operating.md").read_text(encoding="utf-8")
    assert set(re.findall(r"Knnstream[A-Z]\w+", advice)) == alerts


def test_the_dockerfile():
    output_of(program("hadolint"), DEPLOY / "Dockerfile")
    dockerfile = (DEPLOY / "Dockerfile").read_text(encoding="utf-8")
    assert f"EXPOSE {PORT} {Config().serve.port}\n" in dockerfile
    assert f":{PORT}/healthz" in dockerfile


def test_the_image_is_tagged_with_the_version():
    version = PROJECT["version"]
    compose = read_yaml("compose.yaml")
    assert compose["services"]["knnstream"]["image"] == f"knnstream:{version}"
    assert read_yaml("kubernetes/kustomization.yaml")["images"][0]["newTag"] == version
    texts = [path.read_text("utf-8") for path in [DEPLOY / "Dockerfile", *ROOT.glob("docs/*.md")]]
    assert set(re.findall(r"knnstream:(\d+\.[\d.]+)", "\n".join(texts))) == {version}


def test_the_compose_file():
    command = [program("docker-compose"), "-f", DEPLOY / "compose.yaml", "config", "--format=json"]
    services = json.loads(output_of(*command))["services"]
    for service in services.values():
        assert all(port["host_ip"] == "127.0.0.1" for port in service.get("ports", []))
        mounts = [mount["source"] for mount in service["volumes"] if mount["type"] == "bind"]
        assert all(Path(mount).exists() for mount in mounts)
    config = load_config(ROOT / "config.yaml", environment=services["knnstream"]["environment"])
    listeners = services["kafka"]["environment"]["KAFKA_ADVERTISED_LISTENERS"]
    assert f"://{config.kafka.bootstrap_servers}" in listeners
    for scrape in read_yaml("prometheus/prometheus.yml")["scrape_configs"]:
        [found] = scrape["dns_sd_configs"]
        assert (found["port"], found["names"][0] in services) == (config.metrics.port, True)
    served = load_config(ROOT / "config.yaml", environment=services["serve"]["environment"])
    assert (served.kafka, served.state) == (config.kafka, config.state)
    assert services["serve"]["ports"][0]["target"] == served.serve.port


def test_redis_with_the_compose_files_options_keeps_its_data(start_redis):
    _, *options = read_yaml("compose.yaml")["services"]["redis"]["command"]
    client = start_redis(
        "--appendonly", "no", "--maxmemory-policy", "allkeys-lru", *options
    ).client()
    assert client.config_get("appendonly", "maxmemory-policy") == {
        "appendonly": "yes",
        "maxmemory-policy": "noeviction",
    }


@pytest.fixture(scope="module")
def manifests(tmp_path_factory):
    path = tmp_path_factory.mktemp("kubernetes") / "manifests.yaml"
    path.write_text(output_of(program("kustomize"), "build", DEPLOY / "kubernetes"))
    return path


def test_the_manifests_fit_the_kubernetes_schemas(manifests):
    report = output_of(program("kubernetes-validate"), "--strict", manifests)
    # It has no schema for the ServiceMonitor, which is not part of Kubernetes itself.
    assert report.count("passed for resource") == 9


def resources(manifests, of_server=False):
    every = yaml.safe_load_all(manifests.read_text())
    every = [each for each in every if "backup" not in each["metadata"]["name"]]
    return {
        r["kind"]: r for r in every if (r["metadata"]["name"] == "knnstream-serve") == of_server
    }


def test_the_manifests_lead_callers_and_prometheus_to_the_server(manifests):
    daemon, server = resources(manifests), resources(manifests, of_server=True)
    pod, service = server["Deployment"]["spec"]["template"], server["Service"]
    assert service["spec"]["selector"] == pod["metadata"]["labels"]
    assert service["spec"]["selector"] != daemon["Service"]["spec"]["selector"]
    monitor = daemon["ServiceMonitor"]["spec"]
    assert monitor["selector"]["matchLabels"] == service["metadata"]["labels"]
    dockerfile = (DEPLOY / "Dockerfile").read_text(encoding="utf-8")
    image = dict(re.findall(r"(KNNSTREAM_\w+)=(\S+)", dockerfile))
    config = load_config(DEPLOY / "kubernetes/config.yaml", environment=image).serve
    [container] = pod["spec"]["containers"]
    ports = {port["name"]: port["containerPort"] for port in container["ports"]}
    assert (config.host, ports) == (
        "0.0.0.0",
        {"http": config.port, "metrics": config.metrics_port},
    )
    assert {port["targetPort"] for port in service["spec"]["ports"]} == ports.keys()
    assert pod["spec"]["volumes"] == daemon["Deployment"]["spec"]["template"]["spec"]["volumes"]


def test_the_manifests_lead_prometheus_to_the_daemon(manifests):
    by_kind = resources(manifests)
    pod, service = by_kind["Deployment"]["spec"]["template"], by_kind["Service"]
    monitor = by_kind["ServiceMonitor"]["spec"]
    [container], [service_port] = pod["spec"]["containers"], service["spec"]["ports"]
    assert monitor["selector"]["matchLabels"] == service["metadata"]["labels"]
    assert monitor["endpoints"][0]["port"] == service_port["name"]
    assert service["spec"]["selector"] == pod["metadata"]["labels"]
    config = load_config(DEPLOY / "kubernetes/config.yaml", environment={})
    assert container["ports"] == [
        {"name": service_port["targetPort"], "containerPort": config.metrics.port}
    ]
    mounts = {mount["name"]: Path(mount["mountPath"]) for mount in container["volumeMounts"]}
    for secret in (config.state.password_file, config.kafka.security.password_file):
        assert Path(secret).parent == mounts["secrets"]


def test_a_downloaded_encoder_has_a_place_on_a_read_only_root():
    [cache] = re.findall(r"HF_HOME=(\S+)", (DEPLOY / "Dockerfile").read_text(encoding="utf-8"))
    assert f"encoders:{cache}" in read_yaml("compose.yaml")["services"]["knnstream"]["volumes"]
    [container] = read_yaml("kubernetes/deployment.yaml")["spec"]["template"]["spec"]["containers"]
    assert {"name": "encoders", "mountPath": cache} in container["volumeMounts"]


def test_the_job_that_configures_sees_what_the_daemons_see(manifests):
    specs = {kind: each.get("spec") for kind, each in resources(manifests).items()}
    daemon = specs["Deployment"]["template"]["spec"]
    job = specs["CronJob"]["jobTemplate"]["spec"]["template"]["spec"]
    assert specs["CronJob"]["suspend"]
    assert job["volumes"] == daemon["volumes"]
    for key in ("image", "volumeMounts"):
        assert job["containers"][0][key] == daemon["containers"][0][key]


def test_the_backups_run_the_images_scripts_and_write_to_a_volume_that_lasts(manifests):
    named = {each["metadata"]["name"]: each for each in yaml.safe_load_all(manifests.read_text())}
    pod = named["knnstream-backup"]["spec"]["jobTemplate"]["spec"]["template"]["spec"]
    [container], service = pod["containers"], read_yaml("compose.yaml")["services"]["backup"]
    script, folder, *_ = container["command"]
    assert {"name": "backups", "mountPath": folder} in container["volumeMounts"]
    assert pod["volumes"][-1]["persistentVolumeClaim"]["claimName"] in named
    assert f"backups:{service['command'][0]}" in service["volumes"]
    dockerfile = (DEPLOY / "Dockerfile").read_text(encoding="utf-8")
    assert f"COPY deploy/{script} deploy/{service['entrypoint'][0]} " in dockerfile
    assert re.search(f"install -d .* {service['command'][0]}", dockerfile)
    assert "!deploy/backup*.sh" in (ROOT / ".dockerignore").read_text()


@pytest.mark.parametrize("name", sorted(path.name for path in (DEPLOY / "systemd").iterdir()))
def test_the_systemd_units(tmp_path, name):
    unit = (DEPLOY / "systemd" / name).read_text(encoding="utf-8")
    copy = tmp_path / name
    copy.write_text(unit.replace("/opt/knnstream/bin/knnstream", str(program("knnstream"))))
    # With this option a misspelt key is an error, not a warning.
    output_of(program("systemd-analyze"), "verify", "--recursive-errors=no", copy)
