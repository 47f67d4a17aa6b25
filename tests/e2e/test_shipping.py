"""The files in docker/ agree with the program."""
import re
from pathlib import Path

import pytest
import yaml

from support.kubernetes import image_environment, manifest, seconds
from support.programs import run

ROOT = Path(__file__).resolve().parents[2]
DOCKER = ROOT / "docker"


def shipped_configurations():
    yield pytest.param((DOCKER / "compose" / "config.yaml").read_text(), id="compose")
    yield pytest.param((DOCKER / "compose" / "fleet.yaml").read_text(), id="compose-fleet")
    yield pytest.param(manifest("ConfigMap")["data"]["config.yaml"], id="kubernetes")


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
