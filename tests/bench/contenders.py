"""The proxies as set up for bad replicas and for overload. The peers are told all that a tuner could know."""

import math
import subprocess
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from processes import BenchError, Launch, free_port
from proxies import HAPROXY, NGINX, OURS, Job, Proxy, nginx_command, prepare_ours

CONNECTIONS = 8000
PEER_TRIES = 5  # enough to get past four dead neighbours
FAKE_RESOLVER = Path(__file__).resolve().parents[1] / "e2e" / "support" / "fake_resolver.c"


class Refused(BenchError):
    """This build does not accept the configuration."""


def fake_resolver(hosts: Mapping[str, Sequence[str]], folder: Path) -> list[str]:
    """Returns the start of a command that sees only those names."""
    library = folder / "fake_resolver.so"
    subprocess.run(["cc", "-shared", "-fPIC", "-o", library, FAKE_RESOLVER], check=True)
    for name, addresses in hosts.items():
        (folder / name).write_text("\n".join(addresses))
    return ["env", f"LD_PRELOAD={library}", f"FAKE_HOSTS={folder}"]


def ours_with(binary: Path, upstream: object, hosts: Mapping[str, Sequence[str]] | None = None,
              settings: Mapping[str, object] | None = None) -> Proxy:
    """Everything but `upstream` and those settings keeps its default."""
    def prepare(job: Job, folder: Path) -> Launch:
        job = replace(job, settings={"upstream": upstream, "retry_config": {}, **(settings or {})})
        launch = prepare_ours(binary, job, folder)
        check = subprocess.run([binary, "check", "config.yaml"], cwd=folder, capture_output=True, text=True)
        if check.returncode != 0:
            raise Refused((check.stderr + check.stdout).split(" ", 1)[-1].split(";")[0].strip() or "refused")
        return replace(launch, command=[*(fake_resolver(hosts, folder) if hosts else []), *launch.command])
    return Proxy(OURS, prepare, is_ours=True)


def nginx_with(upstream: str, location: str = "", server: str = "", http: str = "") -> Proxy:
    def prepare(job: Job, folder: Path) -> Launch:
        port = free_port()
        # Without a zone, each worker would count connections and failures alone.
        text = f"""
            {http}
            upstream service {{ zone service 1m; {upstream} keepalive 512; keepalive_requests 1000000000; }}
            server {{
                listen 127.0.0.1:{port} backlog=4096;
                proxy_http_version 1.1;
                proxy_set_header Connection "";
                location / {{ proxy_pass http://service; {location} }}
                {server}
            }}"""
        return Launch(nginx_command(folder, text, 2 * CONNECTIONS, job.workers), port)
    return replace(NGINX, prepare=prepare)


def haproxy_with(backend: str) -> Proxy:
    def prepare(job: Job, folder: Path) -> Launch:
        port = free_port()
        (folder / "haproxy.cfg").write_text(f"""
            global
                nbthread {job.workers}
                maxconn {CONNECTIONS}
                no strict-limits
            listen service
                mode http
                bind 127.0.0.1:{port}
                timeout client 5m
                http-reuse always
                {backend}
            \n""")
        return Launch(["haproxy", "-db", "-f", "haproxy.cfg"], port)
    return replace(HAPROXY, prepare=prepare)


def ms(seconds: float) -> str:
    return f"{math.ceil(1000 * seconds)}ms"


def balancing_peers(addresses: Sequence[str], reply_seconds: float, client_timeout: float) -> list[Proxy]:
    """Both list each replica again as a backup, so that they still serve when all are marked down."""
    patience = ms(max(client_timeout / 4, 2 * reply_seconds))  # leaves time to try elsewhere
    nginx = nginx_with(
        "least_conn;" + "".join(f"server {address} max_fails=3 fail_timeout=10s;"
                                f"server {address} max_fails=0 backup;" for address in addresses),
        f"""proxy_connect_timeout {patience};
            proxy_read_timeout {patience};
            proxy_next_upstream error timeout http_500 http_502 http_503 http_504;
            proxy_next_upstream_tries {PEER_TRIES};""")
    # A replica that passes its check and fails its requests comes back after `rise` checks, so that is slow.
    watched = "check inter 1s fall 2 rise 10 observe layer7 error-limit 3 on-error mark-down slowstart 5s"
    servers = "".join(f"server replica{index} {address} {watched}\nserver backup{index} {address} backup\n"
                      for index, address in enumerate(addresses))
    haproxy = haproxy_with(f"""
        balance leastconn
        option allbackups
        option httpchk GET /healthz
        timeout check {ms(max(10 * reply_seconds, 0.1))}  # takes out a replica that is only slow
        timeout connect {patience}
        timeout server {patience}
        retries {PEER_TRIES - 1}
        retry-on all-retryable-errors
        option redispatch 1
        http-request disable-l7-retry if METH_POST
        {servers}""")
    return [nginx, haproxy]


def limiting_peers(address: str, workers: int, reply_seconds: float, client_timeout: float) -> list[Proxy]:
    # Only the commercial nginx has a queue, so this one lets a third of the timeout queue in the service.
    admitted = round(workers * (1 + client_timeout / 3 / reply_seconds))
    nginx = nginx_with(f"server {address} max_conns={admitted} max_fails=0;", """
        proxy_next_upstream off;
        proxy_ignore_client_abort on;  # a request whose client left keeps its place in the count
        proxy_read_timeout 5m;""")
    haproxy = haproxy_with(f"""
        timeout connect 2s
        timeout server 5m
        timeout queue {ms(client_timeout / 2)}  # leaves time to be served
        option abortonclose
        server service {address} maxconn {workers}""")
    return [nginx, haproxy]
