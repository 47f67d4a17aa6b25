"""The upstream for the measures that need speed: an nginx on the load's core."""

import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from processes import LOAD_CORES, Launch, free_port, serving
from proxies import TLS_NAME, nginx_command
from quota_headers import PLENTY

SMALL = 1024
LARGE = 1024 * 1024
ADDRESSES = [f"127.0.0.{number}" for number in range(1, 11)]  # each can stand for an endpoint
ECHO_MODULE = "/usr/lib/nginx/modules/ngx_http_echo_module.so"


@dataclass(frozen=True)
class Origin:
    port: int
    tls_port: int
    http2_port: int
    certificate: Path


@contextmanager
def running_origin() -> Iterator[Origin]:
    with tempfile.TemporaryDirectory(prefix="retry-proxy-bench-") as name:
        folder = Path(name)
        origin = Origin(free_port(), free_port(), free_port(), folder / "cert.pem")
        (folder / "large").write_bytes(b"x" * LARGE)
        subprocess.run(["openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256",
                        "-nodes", "-keyout", "key.pem", "-out", "cert.pem", "-subj", f"/CN={TLS_NAME}",
                        "-addext", f"subjectAltName=DNS:{TLS_NAME}"],
                       cwd=folder, check=True, capture_output=True)
        reply = f'return 200 "{"x" * SMALL}";'
        listens = "".join(f"listen {address}:{origin.port} backlog=4096;" for address in ADDRESSES)
        quotas = "".join(f"add_header {name} {value};" for name, value in PLENTY.items())
        http = f"""
            split_clients $request_id $fails {{ 10% 1; * 0; }}
            server {{
                {listens}
                listen 127.0.0.1:{origin.tls_port} ssl;
                listen 127.0.0.1:{origin.http2_port} http2;
                ssl_certificate cert.pem;
                ssl_certificate_key key.pem;
                ssl_protocols TLSv1.3;
                default_type application/json;
                add_header Cache-Control "private, max-age=0";
                add_header Vary Accept-Encoding;
                add_header X-Request-Id 0f8fad5b-d9cb-469f-a165-70867728950e;
                client_body_buffer_size 32k;
                location / {{ {reply} }}
                location /flaky {{ if ($fails) {{ return 503 "busy"; }} {reply} }}
                location /chunked {{ echo_duplicate {SMALL} x; }}
                location /metered {{ {quotas} {reply} }}
                # `return` alone would answer before the body has arrived.
                location /upload {{ echo_read_request_body; echo_exec /; }}
                location /v1/traces {{ client_body_buffer_size 512k; echo_read_request_body; echo "{{}}"; }}
                location /large {{ root .; sendfile on; tcp_nopush on; }}
            }}"""
        command = nginx_command(folder, http, 4096, main=f"load_module {ECHO_MODULE};")
        with serving(Launch(command, origin.port), folder, LOAD_CORES):
            yield origin
