"""A real Prometheus scrapes the proxy, and the shipped queries find what they ask for."""
import json
import re
import subprocess
from contextlib import closing
from pathlib import Path
from urllib.parse import urlencode

import grpc
import pytest
import yaml

from support.endpoints import states, urls
from support.http1 import Http1Connection
from support.programs import program, run
from support.proxy import open_socket
from support.upstream import by_path, reply, stall
from support.waiting import PATIENCE, eventually

ROOT = Path(__file__).resolve().parents[2]
ALERTS, DASHBOARD, MANUAL = (
    (ROOT / name).read_text() for name in ("docker/alerts.yaml", "docker/dashboard.json", "docs/metrics.md"))
SPENT = {"X-RateLimit-Limit": "10", "X-RateLimit-Remaining": "0", "X-RateLimit-Reset": "3000"}


class Prometheus:
    def __init__(self, folder, target):
        job = {"job_name": "proxy", "static_configs": [{"targets": [target]}]}
        settings = {"global": {"scrape_interval": "1s"}, "scrape_configs": [job]}
        (folder / "prometheus.yaml").write_text(yaml.safe_dump(settings))
        self.log = folder / "log"
        with open(self.log, "wb") as log:
            self.process = subprocess.Popen(
                [program("prometheus"), "--config.file=prometheus.yaml", "--storage.tsdb.path=data",
                 "--web.listen-address=127.0.0.1:0"], cwd=folder, stderr=log)

    def ask(self, query):
        eventually(lambda: "ready to receive" in self.log.read_text(), "Prometheus to start")
        address = eventually(lambda: re.search(r'"Listening on" address=(\S+)', self.log.read_text()))[1]
        with closing(Http1Connection(open_socket(address))) as connection:
            answer = connection.get("/api/v1/query?" + urlencode({"query": query})).json
        assert answer["status"] == "success", (query, answer)
        return [sample for sample in answer["data"]["result"] if sample["value"][1] != "NaN"]

    def close(self):
        self.process.kill()
        self.process.wait(PATIENCE)


@pytest.fixture
def proxy(serve, upstream):
    """It has every feature whose series appear on demand."""
    sick, well, gone = upstream(500), upstream(), upstream(up=False)
    api = upstream(by_path({"/quota": reply(headers=SPENT), "/broken": 503, "/broken/hung": stall}))
    routes = [
        {"name": "shop", "match": {"prefix": "/shop"}, "circuit_breaker": {"failure_threshold": 100},
         "upstream": {"url": urls([sick, well]), "eject": {"for": "1h"}, "concurrency": 10},
         "retry_config": {"throttle": {}}},
        {"match": {"prefix": "/quota"}, "upstream": {"url": api.url, "rate_limit": "auto"}},
        {"match": {"prefix": "/broken"}, "upstream": api.url, "retry_config": {"on_failure": "continue"}},
        {"upstream": gone.url, "fault": {"share": 1, "status": 503}},
    ]
    return serve(routes=routes, fleet={"url": f"redis://{gone.authority}"}, tracing={"endpoint": gone.url})


def test_the_manual_lists_exactly_the_metrics_that_are_exported(proxy):
    text = proxy.admin("/metrics").body.decode()
    run("promtool", "check", "metrics", input=text)
    listed = re.findall(r"^\| `(retry_proxy_\w+)`", MANUAL, re.M)
    assert set(re.findall(r"^# TYPE (\w+)", text, re.M)) == set(listed)


def shipped_queries():
    dashboard = json.loads(DASHBOARD)
    for panel in dashboard["panels"]:
        for target in panel.get("targets", []):
            yield re.sub(r"\$(job|route)", ".*", re.sub(r"\$__\w+", "5m", target["expr"]))
    yield from re.findall(r"```promql\n(.*?)```", MANUAL, re.S)
    # Each selector of an alert or a variable must match a real series, by its name and by its labels' values.
    others = [rule["expr"] for group in yaml.safe_load(ALERTS)["groups"] for rule in group["rules"]]
    others += [variable["query"].replace("$job", ".*") for variable in dashboard["templating"]["list"]]
    yield from re.findall(r"(?<!:)retry_proxy_\w+(?:\{.*?\})?", "\n".join(others), re.S)


def test_every_shipped_query_finds_data(proxy, new_folder):
    with closing(Prometheus(new_folder(), proxy.admin_address)) as prometheus:
        with grpc.insecure_channel(proxy.address) as channel:
            def send_traffic():
                assert [proxy.get(path).status for path in ("/shop", "/broken")] == [200, 503]
                with pytest.raises(grpc.RpcError):
                    channel.unary_unary("/any.Service/Method")(b"", timeout=PATIENCE)
                with closing(proxy.connect()) as impatient:
                    impatient.send("GET", "/broken/hung")
                    proxy.wait_for_metric("endpoint_in_flight", 1)
                proxy.wait_for_metric("endpoint_in_flight", 0)
                return states(proxy)[0] == "ejected"

            # The failures must come after the first scrape, or they would have no rate.
            eventually(lambda: prometheus.ask("retry_proxy_build_info"), "a scrape", 2 * PATIENCE)
            assert proxy.get("/quota").status == 200
            eventually(send_traffic, "an ejection")
            for query in dict.fromkeys(shipped_queries()):
                eventually(lambda: prometheus.ask(query) or not send_traffic(), f"data for {query}")
