import json
import os
import tempfile
from contextlib import ExitStack
from pathlib import Path

import pytest

pytest.register_assert_rewrite("support")

from support.certificates import Authority  # noqa: E402
from support.control import Control  # noqa: E402
from support.programs import Nginx, run  # noqa: E402
from support.proxy import Proxy  # noqa: E402
from support.resolver import Resolver  # noqa: E402
from support.store import Store  # noqa: E402
from support.upstream import Upstream  # noqa: E402

HERE = Path(__file__).resolve().parent


def pytest_configure():
    # These would send a client's traffic elsewhere, or configure the proxy behind a test's back.
    for name in list(os.environ):
        if name.lower() in ("http_proxy", "https_proxy", "all_proxy", "grpc_proxy", "upstream") or (
            name.startswith("RETRY_PROXY_") and name != "RETRY_PROXY_BINARY"
        ):
            del os.environ[name]


@pytest.fixture(scope="session")
def binary():
    """The path of the program under test."""
    path = Path(os.environ.get("RETRY_PROXY_BINARY", HERE.parents[1] / "build" / "retry-proxy")).resolve()
    if not os.access(path, os.X_OK):
        pytest.fail(f"{path} is not a program: build it, or set RETRY_PROXY_BINARY", pytrace=False)
    return str(path)


@pytest.fixture
def new_folder():
    """Makes folders that are removed afterwards, with paths short enough for Unix sockets."""
    with tempfile.TemporaryDirectory(prefix="e2e-") as root:
        yield lambda: Path(tempfile.mkdtemp(dir=root)).resolve()


@pytest.fixture
def launch(binary, new_folder):
    """Starts the program with the given arguments. The test fails unless it later exits cleanly."""
    with ExitStack() as stack:

        def start(*arguments, wrapper=(), **options):
            proxy = Proxy([*wrapper, binary, *map(str, arguments)], new_folder(), **options)
            stack.callback(proxy.finish)
            return proxy

        yield start


@pytest.fixture
def serve(launch, new_folder, authority):
    """Starts the proxy. Keywords are top-level keys of its file; `retry` amends a quick retry_config."""

    def start(upstream=None, retry=(), flags=(), env=(), process=(), **keys):
        config = {
            "listen": "127.0.0.1:0",
            "admin": "127.0.0.1:0",
            "workers": 1,
            "log": {"format": "json", "access": "all"},
            "retry_config": {"initial_delay": "10ms", **dict(retry)},
            **({"upstream": getattr(upstream, "url", upstream)} if upstream else {}),
            **keys,
        }
        file = new_folder() / "config.yaml"
        file.write_text(json.dumps(config, indent=1))
        proxy = launch("run", "-c", file, *flags, env=env, **dict(process))
        proxy.config, proxy.config_file = config, file
        proxy.authority = authority if "tls" in keys else None
        return proxy.wait_until_listening()

    return start


@pytest.fixture
def control(binary, new_folder, launch):
    """Runs commands on a proxy started with control=control.path. They end before that proxy does."""
    commands = Control(binary, new_folder() / "control")
    yield commands
    commands.finish()


@pytest.fixture
def upstream(launch):
    """Starts a scripted Upstream. It asks for `launch` to stop first: a stall would hold up the drain."""
    with ExitStack() as stack:

        def start(*steps, **options):
            server = Upstream(*steps, **options)
            stack.callback(server.finish)
            return server

        yield start


@pytest.fixture(scope="session")
def authority(tmp_path_factory):
    return Authority(tmp_path_factory.mktemp("authority"))


@pytest.fixture(scope="session")
def identity(authority):
    """A certificate that is good for the proxy and for upstreams."""
    return authority.issue()


@pytest.fixture
def pair(serve, upstream, authority, identity):
    """Starts an upstream and a proxy for it. Each side speaks one of h1, h1-tls, h2 and h2-tls."""

    def start(client_side, upstream_side, *steps, up=True, **keys):
        secure, http2 = upstream_side.endswith("tls"), upstream_side.startswith("h2")
        server = upstream(*steps, up=up, http2=http2, tls=identity.server_context() if secure else None)
        settings = {"tls": {"ca_file": authority.file}} if secure else {"http2": http2}
        if client_side.endswith("tls"):
            keys["tls"] = identity.settings
        proxy = serve({"url": server.url, **settings}, **keys)
        proxy.http2 = client_side.startswith("h2")
        return proxy, server

    return start


@pytest.fixture
def nginx(new_folder):
    server = Nginx(new_folder(), 'location / { return 200 "$request_method $request_uri"; }')
    yield server
    server.finish()


@pytest.fixture
def store(new_folder):
    """Starts a Store for a fleet."""
    with ExitStack() as stack:

        def start(up=True, **options):
            server = Store(new_folder(), up=False, **options)
            stack.callback(server.finish)
            if up:
                server.start()
            return server

        yield start


@pytest.fixture(scope="session")
def resolver_library(tmp_path_factory):
    library = tmp_path_factory.mktemp("resolver") / "fake_resolver.so"
    run("cc", "-shared", "-fPIC", "-o", library, HERE / "support" / "fake_resolver.c")
    return library


@pytest.fixture
def resolver(resolver_library, new_folder):
    """Decides what names mean to a proxy started with env=resolver.env."""
    return Resolver(resolver_library, new_folder())
