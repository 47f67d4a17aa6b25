"""Fallback commands."""
import json

import psutil
import pytest

from support.stream import MIB, payload
from support.waiting import Stopwatch, at_least, eventually

LAST_ANSWER = ((503, 1, "attempts"), b"status 503")


@pytest.fixture
def with_command(serve, upstream):
    def start(command):
        policy = {"attempts": 1, "on_failure": {"fallback": {"command": command}}}
        return serve(upstream(503), policy, flags=["--allow-commands"])

    return start


def written_pids(file):
    return [int(word) for word in eventually(lambda: file.exists() and file.read_text().split())]


def has_ended(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE  # an orphan is init's to reap
    except psutil.NoSuchProcess:
        return True


def test_commands_need_their_flag(launch, new_folder):
    file = new_folder() / "config.yaml"
    file.write_text(json.dumps({"retry_config": {"on_failure": {"fallback": {"command": "true"}}}}))
    proxy = launch("-c", file, "--listen", "127.0.0.1:0", "--upstream", "unix:absent")
    assert proxy.wait_for_exit() == 2
    assert "--allow-commands" in proxy.diagnostics


def test_a_command_reads_the_body_and_its_output_is_the_answer(with_command):
    proxy = with_command("cat")
    for size in (0, 5, 2 * MIB):
        response = proxy.request("PUT", body=payload(size))
        assert (response.status, response.headers["x-retry-fallback"]) == (200, "command")
        assert response.body == payload(size)


def test_a_command_need_not_read_the_body(with_command):
    assert with_command("echo ok").request("PUT", body=payload(2 * MIB)).body == b"ok\n"


def test_a_command_gets_the_requests_facts_in_its_environment(with_command):
    response = with_command("env").request("PUT", "/a/b?c=d", {"Content-Type": "text/csv"}, b"1")
    environment = dict(line.partition("=")[::2] for line in response.body.decode().splitlines())
    expected = {
        "METHOD": "PUT",
        "PATH": "/a/b",
        "QUERY": "c=d",
        "HOST": "proxy.test",
        "ROUTE": "default",
        "ATTEMPTS": "1",
        "STOP": "attempts",
        "STATUS": "503",
        "CONTENT_TYPE": "text/csv",
    }
    assert {name: environment["RETRY_PROXY_" + name] for name in expected} == expected


def test_nothing_from_a_request_becomes_shell_code(with_command):
    proxy = with_command('echo "${RETRY_PROXY_PATH}" $RETRY_PROXY_QUERY "$RETRY_PROXY_CONTENT_TYPE"')
    text = "$(>made);`>made`';>made;'\";>made;\""
    response = proxy.request("PUT", f"/{text}?{text}", {"Content-Type": text}, b">made\n")
    assert response.body.decode() == f"/{text} {text} {text}\n"
    assert list(proxy.folder.parent.rglob("made")) == []


def test_a_command_inherits_no_connection_or_replay_file(with_command):
    listing = with_command("ls -l /proc/self/fd").request("PUT", body=payload(MIB)).body.decode()
    inherited = [line for line in listing.splitlines()[1:] if int(line.split(" -> ")[0].split()[-1]) > 2]
    assert [line for line in inherited if "/proc/" not in line] == []


def test_a_command_does_not_run_for_a_post_that_may_have(with_command):
    response = with_command("echo ok").request("POST", body=b"pay")
    assert (response.status, response.body) == (503, b"status 503")


@pytest.mark.parametrize(
    "command",
    [
        "echo partial; exit 3",
        "echo partial; kill -9 $$",
        "./no-such-program",
        "yes",
        f"head -c {8 * MIB + 1} /dev/zero",
    ],
)
def test_a_command_that_fails_or_floods_is_reaped_and_leaves_the_last_answer(with_command, command):
    proxy = with_command(command)
    response = proxy.get()
    assert (response.verdict, response.body) == LAST_ANSWER
    eventually(lambda: not proxy.children(), "the command to be reaped")


def test_8_mib_of_output_are_allowed(with_command):
    assert with_command(f"head -c {8 * MIB} /dev/zero").get().body == bytes(8 * MIB)


def test_a_command_that_hangs_is_ended_with_its_children_after_10_s(with_command, new_folder):
    pids = new_folder() / "pids"
    proxy = with_command(f"trap '' TERM; sleep 100 & echo $$ $! > {pids}; wait")
    watch = Stopwatch()
    response = proxy.get()
    assert watch.seconds >= at_least(10)
    assert (response.verdict, response.body) == LAST_ANSWER
    eventually(lambda: all(map(has_ended, written_pids(pids))) and not proxy.children(), "them to end")


def test_a_command_is_ended_when_its_client_leaves(with_command, new_folder):
    pids = new_folder() / "pids"
    proxy = with_command(f"echo $$ > {pids}; exec sleep 100")
    response = proxy.send()
    written_pids(pids)
    response.abort()
    eventually(lambda: not proxy.children(), "the command to be reaped", patience=8)


def test_at_most_eight_commands_run_at_a_time(with_command, new_folder):
    folder = new_folder()
    proxy = with_command(f"cd {folder}; echo $$ >> pids; until [ -e go ]; do sleep 0.05; done; echo done")
    responses = [proxy.send() for _ in range(12)]
    proxy.wait_for_metric("attempts_total", 12)
    eventually(lambda: len(written_pids(folder / "pids")) >= 8, "eight commands")
    assert len(proxy.children()) == 8
    (folder / "go").touch()
    bodies = [bytes(response.whole().body) for response in responses]
    assert bodies.count(b"done\n") >= 8 and set(bodies) <= {b"done\n", b"status 503"}
