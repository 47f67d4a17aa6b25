"""Flags, addresses, exit statuses and the demo."""
import os
import re
import shlex

import pytest

from support.programs import curl, run
from support.waiting import eventually

ANY_PORT = "127.0.0.1:0"


def test_an_upstream_on_the_command_line_is_enough(launch, upstream):
    server = upstream(503, 200)
    proxy = launch(
        "--upstream", server.authority, env={"RETRY_PROXY_LISTEN": ANY_PORT}
    ).wait_until_listening()
    assert proxy.get().verdict == (200, 2, None)
    assert server.gaps[0] > 0.99
    assert proxy.admin_address is None


def test_the_environment_alone_is_enough(launch, upstream):
    environment = {
        "UPSTREAM": upstream().url,
        "RETRY_PROXY_LISTEN": ANY_PORT,
        "RETRY_PROXY_ADMIN": ANY_PORT,
        "RETRY_PROXY_CONFIG": "absent.yaml",
    }
    proxy = launch(env=environment).wait_until_listening()
    assert (proxy.get().status, proxy.admin("/readyz").status) == (200, 200)


def test_flags_win_over_the_file_and_the_file_over_the_environment(serve, upstream):
    from_file, from_flag = upstream(), upstream()
    proxy = serve(
        from_file,
        flags=["--upstream", from_flag.url, "--admin", "127.0.0.2:0"],
        env={"RETRY_PROXY_LISTEN": "127.0.0.3:0"},
    )
    proxy.get()
    proxy.reload()
    proxy.get()
    assert (len(from_file.calls), len(from_flag.calls)) == (0, 2)
    assert proxy.address.startswith("127.0.0.1:") and proxy.admin_address.startswith("127.0.0.2:")


def test_unix_sockets_work_on_both_sides_and_beside_tcp(serve, upstream, new_folder):
    folder = new_folder()
    server = upstream(503, 200, unix=folder / "app")
    proxy = serve(server, listen=[f"unix:{folder}/proxy", ANY_PORT], admin=f"unix:{folder}/admin")
    assert proxy.get().verdict == (200, 2, None)
    assert server.calls[0].headers["host"] == "localhost"
    assert proxy.connect(http2=True).get().status == 200
    assert proxy.connect(address=proxy.wait_for_log(r"listening on (127[\d.:]+)")[1]).get().status == 200
    assert proxy.admin("/healthz").status == 200


def test_a_missing_unix_socket_is_a_failed_connect(serve, new_folder):
    assert serve(f"unix:{new_folder()}/absent").request("POST", body=b"pay").verdict == (502, 3, "attempts")


def test_a_dead_proxys_unix_socket_is_taken_over_but_not_a_live_ones(serve, launch, upstream, new_folder):
    server, address = upstream(), f"unix:{new_folder()}/proxy"
    first = serve(server, listen=address)
    assert launch("--listen", address, "--upstream", server.url).wait_for_exit() == 1
    assert first.get().status == 200
    first.process.kill()
    first.wait_for_exit()
    assert serve(server, listen=address).get().status == 200


def test_a_file_in_the_way_of_a_unix_socket_is_left_alone(launch, upstream, new_folder):
    file = new_folder() / "notes"
    file.write_text("mine")
    assert launch("--listen", f"unix:{file}", "--upstream", upstream().url).wait_for_exit() == 1
    assert file.read_text() == "mine"


def test_a_port_that_another_proxy_has_taken_exits_1(serve, launch, upstream):
    server = upstream()
    first = serve(server, workers=2)
    second = launch("--listen", first.address, "--upstream", server.url, "--workers", 2)
    assert second.wait_for_exit() == 1
    assert first.address in second.diagnostics


def test_a_bad_file_exits_2_with_all_its_errors_and_serves_nothing(launch, upstream, new_folder):
    file = new_folder() / "bad.yaml"
    file.write_text(
        f"listen: {ANY_PORT}\nupstream: {upstream().url}\n" "retry_config:\n  atempts: 3\n  max_delay: 5\n"
    )
    proxy = launch("run", "-c", file)
    assert proxy.wait_for_exit() == 2
    assert "bad.yaml:4:3" in proxy.diagnostics and "bad.yaml:5:" in proxy.diagnostics
    assert "listening" not in proxy.diagnostics and proxy.output == []


@pytest.mark.parametrize(
    "arguments, word",
    [
        ([], "upstream"),
        (["--upstream", "ftp://127.0.0.1"], "scheme"),
        (["--frobnicate"], "frobnicate"),
        (["-c", "absent.yaml"], "absent.yaml"),
        (["--upstream", "unix:absent", "--workers", "many"], "workers"),
    ],
)
def test_bad_usage_exits_2_and_names_the_cause(launch, arguments, word):
    proxy = launch(*arguments, env={"RETRY_PROXY_LISTEN": ANY_PORT})
    assert proxy.wait_for_exit() == 2
    assert word in proxy.diagnostics


def test_help_and_version(binary):
    words = set(run(binary, "--help").stdout.split())
    assert words >= {"run", "demo", "check", "explain", "simulate", "health", "schema"}
    assert words >= {"pause", "resume", "drain", "--control"}
    assert re.search(r"\d+\.\d+\.\d+", run(binary, "--version").stdout)


def test_automatic_workers_follow_the_affinity(serve, upstream):
    def threads(**keys):
        proxy = serve(
            server, process={"wrapper": ["taskset", "-c", str(min(os.sched_getaffinity(0)))]}, **keys
        )
        proxy.get()
        proxy.access_lines()
        return len(os.listdir(f"/proc/{proxy.process.pid}/task"))

    server = upstream()
    assert threads(workers="auto") == threads(workers=1) == threads(workers=3) - 2


def test_the_demos_first_curl_line_fails_twice_and_then_succeeds(launch):
    demo = launch("demo", "--listen", ANY_PORT)
    line = eventually(lambda: re.search(r"curl (-i http://\S+)", "\n".join(demo.output)), "a curl line")
    for _ in range(2):
        answer = curl(*shlex.split(line[1])).lower()
        assert answer.startswith("http/1.1 200") and "x-retry-attempts: 3" in answer
    eventually(lambda: any("attempts=3" in line for line in demo.output), "the request in the access log")
