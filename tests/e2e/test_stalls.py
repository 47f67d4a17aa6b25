"""A slow disk, or a command that is slow to start or to die, holds up no other request."""
from contextlib import contextmanager
from pathlib import Path

import pytest

from support.programs import run
from support.proxy import sanitizer_options
from support.stream import KIB, MIB, payload
from support.upstream import by_path, echo
from support.waiting import eventually, in_background


class SlowSystem:
    """The test's side of slow_system.c."""

    def __init__(self, library, folder):
        self.folder = folder
        self.env = {
            "LD_PRELOAD": str(library),
            "STALLS": str(folder),
            **sanitizer_options("verify_asan_link_order=0"),
        }

    @contextmanager
    def stalled(self, what):
        """Yields a function that waits until the proxy has met the stall."""
        (self.folder / what).touch()
        try:
            yield lambda: eventually((self.folder / f"{what}.met").exists, f"a {what} to be held up")
        finally:
            (self.folder / what).unlink()


@pytest.fixture(scope="module")
def slow_library(tmp_path_factory):
    library = tmp_path_factory.mktemp("stalls") / "slow_system.so"
    run("cc", "-shared", "-fPIC", "-o", library, Path(__file__).parent / "support" / "slow_system.c")
    return library


@pytest.fixture
def system(slow_library, new_folder):
    return SlowSystem(slow_library, new_folder())


def echoes_a_retry(call):
    if "x-retry-attempt" in call.headers:
        return echo(call)
    call.whole().respond(503)


@pytest.mark.parametrize("what", ["write", "read"])
def test_a_slow_disk_delays_only_the_body_that_is_on_it(serve, upstream, system, what):
    proxy = serve(upstream(by_path({"/large": echoes_a_retry, "/": 200})), env=system.env)
    with system.stalled(what) as wait_until_met:
        upload = in_background(lambda: proxy.request("PUT", "/large", body=payload(3 * MIB)))
        wait_until_met()
        assert proxy.get().status == 200
    assert (upload.result().verdict, upload.result().body) == ((200, 2, None), payload(3 * MIB))


def test_a_hung_disk_stops_neither_a_modest_body_nor_the_exit(serve, upstream, system):
    proxy = serve(upstream(echoes_a_retry), env=system.env)
    with system.stalled("write") as wait_until_met:
        client = proxy.connect()
        response = client.open("PUT")
        response.send(payload(300 * KIB))
        wait_until_met()
        response.end()
        assert (response.whole().verdict, response.body) == ((200, 2, None), payload(300 * KIB))
        client.close()
        proxy.process.terminate()
        assert proxy.wait_for_exit() == 0


@pytest.fixture
def with_command(serve, upstream, system):
    def start(command):
        policy = {"attempts": 1, "on_failure": {"fallback": {"command": command}}}
        server = upstream(by_path({"/failing": 503, "/": 200}))
        return serve(server, policy, flags=["--allow-commands"], env=system.env)

    return start


def test_a_command_that_is_slow_to_start_delays_only_its_own_request(with_command, system):
    proxy = with_command("echo late")
    with system.stalled("spawn") as wait_until_met:
        response = proxy.send("GET", "/failing")
        wait_until_met()
        assert proxy.get().status == 200
    assert response.whole().body == b"late\n"


def test_a_command_whose_client_leaves_while_it_starts_is_killed(with_command, system):
    proxy = with_command('[ "$RETRY_PROXY_METHOD" = PUT ] || exec sleep 100')
    with system.stalled("spawn") as wait_until_met:
        response = proxy.send("GET", "/failing")
        wait_until_met()
        response.abort()
        proxy.access_lines(1)
    # Commands start in turn, so the first has started once this one has answered.
    assert proxy.request("PUT", "/failing", body=b"").status == 200
    eventually(lambda: not proxy.children(), "the command to be reaped")


def test_a_command_that_is_slow_to_die_delays_nobody_and_is_reaped(with_command, system, new_folder):
    alive = new_folder() / "alive"
    proxy = with_command(f"touch {alive}; while [ -e {alive} ]; do sleep 0.02; done")
    with system.stalled("kill") as wait_until_met:
        response = proxy.send("GET", "/failing")
        eventually(alive.exists, "the command to start")
        response.abort()
        wait_until_met()
        assert proxy.get().status == 200
        assert len(proxy.children()) == 1
    alive.unlink()
    eventually(lambda: not proxy.children(), "the command to be reaped")
