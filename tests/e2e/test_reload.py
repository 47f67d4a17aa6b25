"""Changing the file while the proxy runs."""
import re
import signal
import subprocess

import pytest

from support.programs import program
from support.upstream import Gate, reply
from support.upgrades import open_tunnel, tunnel_echo
from support.waiting import PATIENCE, eventually


def in_place(file, text):
    file.write_text(text)


def by_rename(file, text):
    file.with_name("draft").write_text(text)
    file.with_name("draft").rename(file)


def by_delete_and_create(file, text):
    file.unlink()
    file.write_text(text)


def as_kubernetes_does(file, text):
    version = file.with_name(f"..{len(list(file.parent.iterdir()))}")
    version.mkdir()
    (version / file.name).write_text(text)
    file.with_name("..data_tmp").symlink_to(version.name)
    file.with_name("..data_tmp").rename(file.with_name("..data"))
    if not file.is_symlink():
        file.with_name("link").symlink_to(f"..data/{file.name}")
        file.with_name("link").rename(file)


@pytest.mark.parametrize("save", [in_place, by_rename, by_delete_and_create, as_kubernetes_does])
def test_a_changed_file_is_noticed(serve, upstream, save):
    proxy = serve(upstream(503))
    for attempts in (2, 4, 5):
        save(
            proxy.config_file, proxy.config_text(retry_config={"attempts": attempts, "initial_delay": "1ms"})
        )
        eventually(lambda: proxy.get().verdict[1] == attempts, "the new setting", patience=5)


def test_sighup_reloads_even_an_unchanged_file(serve, upstream):
    proxy = serve(upstream())
    proxy.signal(signal.SIGHUP)
    proxy.wait_for_metric("config_reloads_total", 1, result="success")


def test_sighup_without_a_file_does_no_harm(launch, upstream):
    proxy = launch("--listen", "127.0.0.1:0", "--upstream", upstream().url).wait_until_listening()
    proxy.signal(signal.SIGHUP)
    assert proxy.get().status == 200


@pytest.mark.parametrize(
    "text, complaint",
    [
        ("workers: 1\nretry_config:\n  atempts: 9\n", r"config\.yaml:3:3"),
        ("routes: [\n", r"config\.yaml:\d"),
        ("", "reload failed"),
        ("# nothing yet\n", "reload failed"),
        (None, "reload failed"),
    ],
    ids=["unknown key", "not YAML", "empty", "only a comment", "deleted"],
)
def test_a_bad_file_is_logged_and_changes_nothing(serve, upstream, text, complaint):
    server = upstream(503)
    # With the upstream given by a flag, an empty file would be a valid one.
    proxy = serve(retry={"attempts": 2}, flags=["--upstream", server.url])
    proxy.config_file.unlink() if text is None else by_rename(proxy.config_file, text)
    proxy.signal(signal.SIGHUP)
    proxy.wait_for_log(complaint)
    assert proxy.get().verdict == (503, 2, "attempts")
    assert proxy.metric("config_reloads_total", result="failure") >= 1
    proxy.reload(retry_config={"attempts": 1})
    assert proxy.get().verdict == (503, 1, "attempts")


def test_keys_that_need_a_restart_are_named(serve, upstream):
    proxy = serve(upstream(503))
    proxy.reload(listen="127.0.0.2:0", admin="127.0.0.2:0", workers=2, retry_config={"attempts": 1})
    warnings = " ".join(line for line in proxy.diagnostics.splitlines() if "restart" in line)
    assert [key for key in ("listen", "admin", "workers") if key not in warnings] == []
    assert proxy.get().verdict == (503, 1, "attempts")


@pytest.mark.parametrize("http2", [False, True])
def test_the_next_request_on_an_open_connection_has_the_new_settings(serve, upstream, http2):
    proxy = serve(upstream(reply(200, b"old")), workers=2)
    clients = [proxy.connect(http2) for _ in range(4)]
    assert [client.get().body for client in clients] == [b"old"] * 4
    proxy.reload(upstream=upstream(reply(200, b"new")).url)
    assert [client.get().body for client in clients] == [b"new"] * 4


def test_a_stream_a_tunnel_and_a_wait_outlast_a_reload_and_a_broken_file(serve, upstream):
    reloaded = Gate()

    def streams(call):
        call.start(200)
        call.send(b"before ")
        reloaded.passed()
        call.send(b"after")
        call.end()

    old, new = upstream(streams, tunnel_echo, 503), upstream()
    proxy = serve(old, {"attempts": 1000, "backoff": "fixed", "initial_delay": "100ms"})
    stream = proxy.send().head()
    tunnel = open_tunnel(proxy)
    waiting = proxy.send()
    old.wait_for_calls(3)

    proxy.reload(upstream=new.url, retry_config={"attempts": 1})
    by_rename(proxy.config_file, "routes: [")
    proxy.wait_for_log("reload failed")
    old.play(reply(200, b"from the old upstream"))
    reloaded.set()

    tunnel.write(b"ping")
    assert tunnel.read_exactly(4) == b"ping"
    assert stream.whole().body == b"before after"
    assert waiting.whole().body == b"from the old upstream"
    assert (proxy.get().status, len(new.calls)) == (200, 1)


def test_a_hundred_reloads_under_load_lose_no_request(serve, nginx):
    proxy = serve(nginx, {"attempts": 1}, workers=2, log={"access": "failures"})
    with subprocess.Popen(
        [program("wrk"), "-t1", "-c16", "-d100s", "--timeout", "20s", proxy.url],
        stdout=subprocess.PIPE,
        text=True,
    ) as load:
        try:
            eventually(lambda: proxy.metric("requests_total") > 0, "the load to start")
            for number in range(100):
                proxy.reload(upstream={"url": nginx.url, "headers": {"X-Version": number}})
            failures = proxy.output
        finally:
            load.send_signal(signal.SIGINT)
        report = load.communicate(timeout=PATIENCE)[0]
    assert failures == []
    assert "Socket errors" not in report and "Non-2xx" not in report, report
    assert int(re.search(r"(\d+) requests in", report)[1]) > 100
