"""The files in docker/ and the pages that describe them agree with the program."""
import json
import re
from pathlib import Path

import pytest
import yaml

from support.kubernetes import image_environment, manifest, seconds
from support.programs import run

ROOT = Path(__file__).resolve().parents[2]
DOCKER = ROOT / "docker"
METRIC = re.compile(r"retry_proxy_[a-z_]*[a-z]\b")


def shipped_configurations():
    yield pytest.param((DOCKER / "compose" / "config.yaml").read_text(), id="compose")
    yield pytest.param((DOCKER / "compose" / "fleet.yaml").read_text(), id="compose-fleet")
    yield pytest.param(manifest("ConfigMap")["data"]["config.yaml"], id="kubernetes")
    for page in ("deploying.md", "monitoring.md"):
        blocks = re.findall(r"```yaml\n(# config\.yaml\n.*?)```", (ROOT / "docs" / page).read_text(), re.S)
        assert blocks
        yield from (pytest.param(block, id=f"{page}-{number}") for number, block in enumerate(blocks))


@pytest.mark.parametrize("text", shipped_configurations())
def test_a_shipped_configuration_loads_without_a_warning(binary, tmp_path, text):
    (tmp_path / "config.yaml").write_text(text)
    assert "warning" not in run(binary, "check", tmp_path / "config.yaml").stderr.lower()


def test_the_pod_probes_routes_that_exist_on_the_port_the_image_opens(serve, upstream):
    [sidecar] = manifest("Deployment")["spec"]["template"]["spec"]["initContainers"]
    ports = {port["name"]: port["containerPort"] for port in sidecar["ports"]}
    image = image_environment()
    assert image["RETRY_PROXY_LISTEN"] == f":{ports['http']}"
    assert str(Path(image["RETRY_PROXY_CONFIG"]).parent) in [m["mountPath"] for m in sidecar["volumeMounts"]]

    proxy = serve(upstream(up=False))
    for kind in ("startupProbe", "readinessProbe", "livenessProbe"):
        probe = sidecar[kind]["httpGet"]
        assert image["RETRY_PROXY_ADMIN"] == f":{ports[probe['port']]}"
        assert proxy.admin(probe["path"]).status == 200


def test_compose_gives_the_control_socket_a_volume_and_the_shutdown_its_time(serve):
    sidecar = yaml.safe_load((DOCKER / "compose.yaml").read_text())["services"]["sidecar"]
    assert str(Path(sidecar["environment"]["RETRY_PROXY_CONTROL"]).parent) in sidecar["volumes"]
    settings = yaml.safe_load((DOCKER / "compose" / "config.yaml").read_text())
    shutdown = serve(**{**settings, "upstream": "unix:absent"}).admin("/config").json["shutdown"]
    assert seconds(shutdown["delay"]) + seconds(shutdown["timeout"]) < seconds(sidecar["stop_grace_period"])


def test_compose_starts_what_its_two_fleet_members_point_to():
    services = yaml.safe_load((DOCKER / "compose.yaml").read_text())["services"]
    assert [name for name in services if "profiles" not in services[name]] == ["app", "sidecar"]
    for member in (services["proxy-a"], services["proxy-b"]):
        file = DOCKER / "compose" / Path(member["environment"]["RETRY_PROXY_CONFIG"]).name
        settings = yaml.safe_load(file.read_text())
        hosts = [re.search(r"(\w+):\d+$", settings[key]["url"])[1] for key in ("upstream", "fleet")]
        assert hosts == member["depends_on"]
        assert member["environment"]["FLEET_PASSWORD"] in services["valkey"]["command"]
    published = [port.split(":")[1] for service in services.values() for port in service.get("ports", [])]
    assert len(published) == len(set(published))


@pytest.fixture
def exported(serve, upstream):
    """The metric names of a proxy that has used the features whose series appear on demand."""
    proxy = serve(upstream(503, 200, 503), circuit_breaker={},
                  retry={"on_failure": {"fallback": {"response": {"status": 200}}}})
    assert [proxy.get().status, proxy.get().status] == [200, 200]
    proxy.access_lines(2)
    return set(METRIC.findall(proxy.admin("/metrics").body.decode()))


@pytest.mark.parametrize("file", ["docker/alerts.yaml", "docker/dashboard.json", "docs/monitoring.md"])
def test_every_metric_named_is_exported(exported, file):
    named = set(METRIC.findall((ROOT / file).read_text()))
    assert named and not named - exported


def test_every_metric_exported_is_in_the_manual(exported):
    families = {re.sub("_(bucket|sum|count)$", "", name) for name in exported}
    assert not families - set(METRIC.findall((ROOT / "docs" / "monitoring.md").read_text()))


def test_the_dashboard_queries_parse(tmp_path):
    panels = json.loads((DOCKER / "dashboard.json").read_text())["panels"]
    queries = [re.sub(r"\$__\w+", "5m", target["expr"]) for panel in panels for target in panel["targets"]]
    rules = [{"record": f"query{number}", "expr": query} for number, query in enumerate(queries)]
    (tmp_path / "rules.yaml").write_text(yaml.safe_dump({"groups": [{"name": "dashboard", "rules": rules}]}))
    assert f"{len(queries)} rules found" in run("promtool", "check", "rules", tmp_path / "rules.yaml").stdout


@pytest.mark.parametrize("series, alert", [
    ({'gave_up_total{route="a",reason="attempts"}': "0+10x30"}, "GivingUp"),
    ({'gave_up_total{route="a",reason="not_retryable"}': "0+50x30"}, None),
    ({'retries_total{route="a",reason="network"}': "0+30x30"}, "ManyRetries"),
    ({'retries_total{route="a",reason="network"}': "0+10x30"}, None),
    ({'circuit_state{route="a"}': "0x15 1 2 1 2 1"}, "CircuitOpen"),
    ({'circuit_state{route="a"}': "0x18 1 1"}, None),
    ({'waiting_requests{route="a"}': "2000x30"}, "Backlog"),
    ({'config_reloads_total{result="failure"}': "0x10 1x20",
      'config_reloads_total{result="success"}': "0x30"}, "ReloadFailed"),
    ({'config_reloads_total{result="failure"}': "0x10 1x20",
      'config_reloads_total{result="success"}': "0x12 1x18"}, None),
    ({"fleet_connected": "1x10 0x20"}, "FleetStoreLost"),
    ({"fleet_connected": "1x18 0 0"}, None),
    ({"log_dropped_lines_total": "0+5x30"}, "DroppingLogLines"),
])
def test_an_alert_fires_for_its_trouble_alone(tmp_path, series, alert):
    series = {'requests_total{route="a",code="200"}': "0+100x30", **series}
    case = {
        "interval": "1m",
        "input_series": [{"series": f"retry_proxy_{name}", "values": series[name]} for name in series],
        "promql_expr_test": [{
            "expr": 'count by (alertname) (ALERTS{alertstate="firing"})', "eval_time": "20m",
            "exp_samples": [{"labels": f'{{alertname="RetryProxy{alert}"}}', "value": 1}] if alert else []}]}
    (tmp_path / "case.yaml").write_text(yaml.safe_dump({"rule_files": [str(DOCKER / "alerts.yaml")],
                                                        "tests": [case]}))
    assert "SUCCESS" in run("promtool", "test", "rules", tmp_path / "case.yaml").stdout
