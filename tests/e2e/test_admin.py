"""The admin port: probes, metrics and the effective configuration."""
from support.programs import run
from support.upstream import hang_up, stall
from support.waiting import eventually


def test_probes_do_not_depend_on_the_upstream(serve, upstream):
    proxy = serve(upstream(up=False))
    assert proxy.get().status == 502
    assert [proxy.admin(path).status for path in ("/healthz", "/readyz", "/readyz?verbose", "/nothing")] == [
        200,
        200,
        200,
        404,
    ]
    assert proxy.admin("/readyz", "HEAD").status == 200


def test_admin_changes_nothing(serve, upstream):
    proxy = serve(upstream())
    assert [proxy.admin("/config", method).status for method in ("POST", "PUT", "DELETE")] == [405] * 3


def test_admin_paths_on_the_proxy_port_belong_to_the_upstream(serve, upstream):
    server = upstream()
    proxy = serve(server)
    paths = ["/", "/metrics", "/config", "/healthz", "/readyz", "/status"]
    assert ([proxy.get(path).body for path in paths], server.targets) == ([b"status 200"] * 6, paths)


def test_health_follows_readiness(binary, serve, upstream):
    server = upstream(stall)
    proxy = serve(server)
    run(binary, "health", "--admin", proxy.admin_address)
    run(binary, "health", env={"RETRY_PROXY_ADMIN": proxy.admin_address})
    run(binary, "health", "--admin", upstream(up=False).authority, status=1)
    proxy.send()
    server.wait_for_calls(1)
    proxy.process.terminate()
    eventually(proxy.refuses_connections, "the drain to begin")
    run(binary, "health", "--admin", proxy.admin_address, status=1)
    server.stop()
    assert proxy.wait_for_exit() == 0


def test_health_gives_up_on_a_silent_port(binary, upstream):
    assert run(binary, "health", "--admin", upstream(stall).authority, status=1).stderr


def test_config_shows_what_is_in_force_and_no_secret(serve, upstream):
    server = upstream()
    secretive = {"url": f"http://ann:s3cret@{server.authority}", "headers": {"X-Key": "${KEY}"}}
    proxy = serve(secretive, {"on_failure": {"fallback": {"upstream": secretive}}}, env={"KEY": "s3cret"})
    for path in ("/config", "/status", "/metrics", "/"):
        assert b"s3cret" not in proxy.admin(path).body
    assert b"X-Key" in proxy.admin("/config").body
    proxy.reload(retry_config={"attempts": 17})
    assert proxy.admin("/config").json["routes"][0]["retry_config"]["attempts"] == 17


def test_metrics_count_what_happened_on_all_workers_and_outlast_a_reload(serve, upstream):
    proxy = serve(upstream(200, hang_up, 429, 200, 404, 503), workers=2, routes=[{"name": "api"}])
    assert [proxy.request(method, "/", {"Connection": "close"}).status for method in ("GET",) * 4] == [
        200,
        200,
        404,
        503,
    ]
    proxy.access_lines(4)
    proxy.reload()
    expected = [
        ("requests_total", {"code": 200}, 2),
        ("requests_total", {"code": 404}, 1),
        ("requests_total", {"code": 503}, 1),
        ("attempts_total", {"outcome": "success"}, 2),
        ("attempts_total", {"outcome": "rate_limit"}, 1),
        ("attempts_total", {"outcome": "server_error"}, 3),
        ("retries_total", {"reason": "rate_limit"}, 1),
        ("retries_total", {"reason": "server_error"}, 2),
        ("recovered_total", {}, 1),
        ("gave_up_total", {"reason": "attempts"}, 1),
        ("request_duration_seconds_count", {}, 4),
        ("waiting_requests", {}, 0),
    ]
    assert [
        (name, labels, proxy.metric(name, route="api", **labels)) for name, labels, _ in expected
    ] == expected
    assert proxy.metric("backoff_seconds_sum") >= 0.039
    status = proxy.admin("/status").json["routes"][0]
    assert (status["requests"], status["recovered"], status["gave_up"]["attempts"]) == (4, 1, 1)


def test_promtool_accepts_the_metrics_and_no_label_holds_client_text(serve, upstream):
    proxy = serve(upstream(503), circuit_breaker={"failure_threshold": 4}, routes=[{"name": 'a "b" \\ <c>'}])
    proxy.request("CLIENTTEXT", "/clienttext", {"Host": "clienttext"})
    proxy.get()
    proxy.reload()
    metrics = proxy.admin("/metrics")
    text = metrics.body.decode()
    run("promtool", "check", "metrics", input=text)
    assert metrics.headers["content-type"].startswith("text/plain")
    assert r'route="a \"b\" \\ <c>"' in text and "clienttext" not in text.lower()
    assert all(line.startswith(("#", "retry_proxy_")) for line in text.splitlines())
