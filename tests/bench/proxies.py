"""The proxies under test, each tuned for the job as its manual advises."""

import json
import os
import shutil
import sys
import tempfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from processes import CORES, NOBODY, Launch, Server, free_port, serving

OURS = "retry-proxy"
TLS_NAME = "upstream.test"


@dataclass(frozen=True)
class Job:
    upstream_port: int
    upstream_ca: Path | None = None  # set: the upstream speaks TLS
    http2: bool = False
    large_bodies: bool = False
    request_bodies: bool = False
    non_root: bool = False
    attempts: int = 3
    connections: int = 256
    workers: int = 1
    cores: int = 1
    settings: Mapping[str, object] = field(default_factory=dict)  # more of retry-proxy's own file


@dataclass(frozen=True)
class Proxy:
    name: str
    prepare: Callable[[Job, Path], Launch]
    is_ours: bool = False

    @contextmanager
    def serving(self, job: Job) -> Iterator[Server]:
        user = NOBODY if job.non_root and os.geteuid() == 0 else None
        with tempfile.TemporaryDirectory(prefix="retry-proxy-bench-") as name:
            folder = Path(name)
            launch = self.prepare(job, folder)
            if user is not None:
                os.chown(folder, user, user)
            with serving(launch, folder, CORES[:job.cores], user) as server:
                print(f"  {self.name} is process {server.pid}", file=sys.stderr)
                yield server


def prepare_ours(binary: Path, job: Job, folder: Path) -> Launch:
    port, admin_port = free_port(), free_port()
    upstream: object = f"http://127.0.0.1:{job.upstream_port}"
    if job.upstream_ca:
        upstream = {"url": f"https://127.0.0.1:{job.upstream_port}",
                    "tls": {"ca_file": str(job.upstream_ca), "server_name": TLS_NAME}}
    config = {"listen": port, "admin": admin_port, "workers": job.workers, "upstream": upstream,
              "retry_config": {"attempts": job.attempts}, **job.settings}
    (folder / "config.yaml").write_text(json.dumps(config))
    if job.non_root:  # that user may not be let into the checkout
        binary = Path(shutil.copy(binary, folder))
    return Launch([str(binary), "run", "-c", "config.yaml"], port, admin_port)


def nginx_command(folder: Path, http: str, connections: int, workers: int = 1, main: str = "") -> list[str]:
    kinds = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
    temporary = "".join(f"{kind}_temp_path {kind};" for kind in kinds)
    (folder / "nginx.conf").write_text(f"""
        {main}
        daemon off;
        user root;  # ignored unless we are root
        pid nginx.pid;
        error_log stderr crit;
        worker_processes {workers};
        events {{ worker_connections {connections}; }}
        http {{
            access_log off;
            keepalive_requests 1000000000;
            keepalive_timeout 5m;
            {temporary}
            {http}
        }}""")
    return ["nginx", "-p", str(folder), "-c", "nginx.conf"]


def prepare_nginx(job: Job, folder: Path) -> Launch:
    port = free_port()
    tls = f"""proxy_ssl_verify on; proxy_ssl_trusted_certificate {job.upstream_ca};
              proxy_ssl_protocols TLSv1.3; proxy_ssl_server_name on; proxy_ssl_name {TLS_NAME};"""
    large = "proxy_buffering off; proxy_buffer_size 256k; proxy_buffers 4 256k;"
    # nginx tries each entry of a group once, so retrying one server takes an entry for every attempt.
    servers = f"server 127.0.0.1:{job.upstream_port} max_fails=0;" * job.attempts
    http = f"""
        upstream service {{ {servers} keepalive 256; keepalive_requests 1000000000; }}
        server {{
            listen 127.0.0.1:{port} backlog=4096 {"http2" if job.http2 else ""};
            {"client_body_buffer_size 32k;" if job.request_bodies else ""}
            location / {{
                proxy_pass {"https" if job.upstream_ca else "http"}://service;
                proxy_http_version 1.1;
                proxy_set_header Connection "";
                proxy_set_header X-Forwarded-For $proxy_add_x_forwarded_for;
                proxy_set_header X-Forwarded-Proto $scheme;
                proxy_set_header X-Forwarded-Host $http_host;
                proxy_next_upstream error timeout http_500 http_502 http_503 http_504 http_429;
                {tls if job.upstream_ca else ""}
                {large if job.large_bodies else ""}
            }}
        }}"""
    return Launch(nginx_command(folder, http, 2 * job.connections, job.workers), port)


def prepare_haproxy(job: Job, folder: Path) -> Launch:
    port = free_port()
    tls = f"ssl verify required ca-file {job.upstream_ca} sni str({TLS_NAME})"
    # HAProxy replays only a request that fits in one buffer.
    (folder / "haproxy.cfg").write_text(f"""
        global
            nbthread {job.workers}
            maxconn {max(job.connections, 4096)}  # the pool gets a share of this
            no strict-limits
            {"tune.pipesize 1048576" if job.large_bodies else ""}
            {"tune.bufsize 32768" if job.request_bodies else ""}
        listen service
            mode http
            bind 127.0.0.1:{port} {"proto h2" if job.http2 else ""}
            timeout connect 2s
            timeout client 5m
            timeout server 5m
            http-reuse always
            retries {job.attempts - 1}
            retry-on all-retryable-errors
            option forwardfor
            http-request set-header X-Forwarded-Proto http
            http-request set-header X-Forwarded-Host %[req.hdr(host)]
            {"option splice-response" if job.large_bodies else ""}
            {"option http-buffer-request" if job.request_bodies else ""}
            server upstream 127.0.0.1:{job.upstream_port} {tls if job.upstream_ca else ""}
        \n""")
    return Launch(["haproxy", "-db", "-f", "haproxy.cfg"], port)


def ours(binary: Path, name: str = OURS) -> Proxy:
    return Proxy(name, partial(prepare_ours, binary.resolve()), is_ours=True)


NGINX = Proxy("nginx", prepare_nginx)
HAPROXY = Proxy("HAProxy", prepare_haproxy)
