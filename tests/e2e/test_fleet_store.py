"""A proxy's link to its fleet's store: joining, losing it, and what the store gets to see."""
import re
import signal
import socket
import threading
from contextlib import suppress

import pytest

from support.certificates import Authority
from support.programs import run
from support.store import read_value
from support.waiting import PATIENCE, eventually

LOST = "is without its store"


@pytest.fixture
def member(serve, upstream):
    """Starts a proxy in the given fleet. All of a test's members have one upstream."""
    server = upstream(200)

    def start(fleet, **keys):
        return serve({"url": server.url, "rate_limit": "1000/s"}, fleet=fleet, **keys)

    return start


@pytest.fixture
def impostor():
    """Starts a server that answers each connection's first command with what `answer` makes of it."""
    listener = socket.create_server(("127.0.0.1", 0))

    def accept(answer):
        with suppress(OSError):
            while connection := listener.accept()[0]:
                connection.settimeout(PATIENCE)
                with suppress(OSError), connection, connection.makefile("rb") as file:
                    connection.sendall(answer(read_value(file)))
                    file.read()

    def start(answer):
        threading.Thread(target=accept, args=[answer], daemon=True).start()
        return "127.0.0.1:%d" % listener.getsockname()[1]

    with listener:
        yield start
        listener.shutdown(socket.SHUT_RDWR)


def fleet_of(proxy):
    return proxy.admin("/status").json["fleet"]


def wait_until_joined(proxy, members=1):
    eventually(lambda: fleet_of(proxy)["connected"] and fleet_of(proxy)["members"] == members,
               f"a fleet of {members}")


def lines_with(proxy, level, text):
    return [line for line in proxy.diagnostics.splitlines() if text in line and f'"{level}"' in line]


def debugging():
    """Each failure after an outage's first is a debug line, which a test can wait for."""
    return {"log": {"format": "json", "level": "debug"}}


def test_proxies_of_one_name_count_each_other(member, store):
    server = store()
    first, second = (member({"url": server.url, "name": "checkout"}) for _ in range(2))
    stranger = member(server.url)
    for proxy in (first, second):
        wait_until_joined(proxy, 2)
    wait_until_joined(stranger)
    assert fleet_of(first) == {"name": "checkout", "connected": True, "members": 2}
    assert (first.metric("fleet_connected"), first.metric("fleet_members")) == (1, 2)

    second.signal(signal.SIGTERM)
    wait_until_joined(first, 1)


def test_the_store_sees_only_hashes_and_counts_that_expire(member, store):
    server = store()
    proxy = member({"url": server.url + "/3", "name": "checkout"}, circuit_breaker={"when_open": "hold"},
                   routes=[{"name": "payments"}])
    # A script sees the keys at one moment, before any can expire.
    script = """local all = {}
                for _, key in ipairs(redis.call('KEYS', '*')) do
                  table.insert(all, {key, redis.call('PTTL', key), redis.call('HGETALL', key)})
                end
                return all"""

    def three_rounds():
        assert proxy.get("/", {"Authorization": "Bearer sk-secret"}).status == 200
        keys = server.call("EVAL", script, 0, database=3)
        return len(keys) >= 3 and keys

    for key, lifetime, fields in eventually(three_rounds, "three rounds in the store"):
        assert re.fullmatch(rb"retry-proxy:[0-9a-f]{16}:\d+", key) and 0 <= lifetime <= 2000
        assert not re.search(rb"sk-secret|checkout|payments|127\.0\.0\.1", b"".join(fields))
    assert server.call("DBSIZE") == 0


@pytest.mark.parametrize("user", [None, "proxy"])
def test_a_password_is_used_and_never_shown(member, store, binary, user):
    server = store(password="hunter2p@ss/w:rd", user=user)
    proxy = member(server.url + "/1", **debugging())
    wait_until_joined(proxy)

    explained = run(binary, "explain", proxy.config_file).stdout
    assert f"redis://{server.address}/1" in explained and "1000/s" in explained
    pages = [proxy.admin(path).body.decode() for path in ("/config", "/status", "/metrics")]
    as_json = run(binary, "explain", "--json", proxy.config_file).stdout
    for text in (*pages, proxy.diagnostics, explained, as_json):
        assert "hunter2" not in text


@pytest.mark.parametrize("credentials, cause", [(":hunter2@", "WRONGPASS"), ("", "NOAUTH")])
def test_a_wrong_password_is_logged_once(member, store, credentials, cause):
    proxy = member(f"redis://{credentials}{store(password='right').address}", **debugging())
    proxy.wait_for_log(LOST, 3)

    [warning] = lines_with(proxy, "warning", LOST)
    assert cause in warning and "hunter2" not in proxy.diagnostics
    assert proxy.get().status == 200 and not fleet_of(proxy)["connected"]


def test_tls_checks_the_store_and_can_show_a_certificate(member, store, authority, identity, new_folder):
    server = store(identity=identity, clients_from=authority, password="secret")
    trusting = {"ca_file": authority.file, **identity.settings}
    wait_until_joined(member({"url": server.url, "tls": trusting}))

    for change in ({"ca_file": Authority(new_folder()).file}, {"server_name": "other.test"}):
        proxy = member({"url": server.url, "tls": {**trusting, **change}})
        proxy.wait_for_log(LOST + ".*certificate rejected")
        assert proxy.get().status == 200


def test_it_serves_while_the_store_is_down_and_logs_each_change_once(member, store):
    server = store(up=False)
    proxy = member(server.url, **debugging())
    proxy.wait_for_log(LOST + ".*refused", 2)
    assert proxy.get().status == 200 and not fleet_of(proxy)["connected"]
    server.start()
    proxy.wait_for_log("joined fleet")

    failures = proxy.diagnostics.count(LOST)
    server.stop()
    proxy.wait_for_log(LOST, failures + 2)
    assert proxy.get().status == 200 and proxy.metric("fleet_connected") == 0
    server.start()
    proxy.wait_for_log("rejoined fleet")
    assert (len(lines_with(proxy, "warning", LOST)), len(lines_with(proxy, "info", "joined fleet"))) == (2, 2)


def test_it_starts_and_serves_while_the_store_hangs(member, store):
    server = store()
    early = member(server.url)
    wait_until_joined(early)
    server.hang()
    late = member(server.url)
    for proxy in (early, late):
        assert proxy.get().status == 200
        proxy.wait_for_log(LOST + ".*no reply within 1s")
        assert proxy.get().status == 200

    server.resume()
    for proxy in (early, late):
        wait_until_joined(proxy, 2)


def test_a_store_that_takes_no_writes_is_one_outage(member, store):
    server = store()
    server.call("CONFIG", "SET", "maxmemory", 1)
    proxy = member(server.url, **debugging())
    proxy.wait_for_log(LOST + ".*OOM", 2)
    assert len(lines_with(proxy, "warning", LOST)) == 1 and "joined" not in proxy.diagnostics

    server.call("CONFIG", "SET", "maxmemory", 0)
    wait_until_joined(proxy)


def test_each_address_of_the_name_is_tried(member, store, resolver):
    server = store()
    proxy = member(f"redis://store.test:{server.port}", env=resolver.env)
    proxy.wait_for_log(LOST)
    resolver.point("store.test", "127.0.0.2", "127.0.0.1")
    wait_until_joined(proxy)


@pytest.mark.parametrize("answer, cause", [
    (lambda _: b"HTTP/1.1 400 Bad Request\r\n\r\n", "not in the protocol"),
    (lambda _: b"*2000000000\r\n" + b"+\r\n" * 70_000, "too many parts"),
    (lambda _: b"+OK\r\n*2\r\n+99999999999999999\r\n+0\r\n", "not a time"),
    (lambda _: b"+OK\r\n-MOVED \x1b[2J\xff\n{\r\n", r"MOVED \?\[2J\?\?\{"),
    (lambda words: b"-ERR unknown command, with args: %s\r\n" % words[1][:-1], "refused the password.*ERR"),
], ids=["http", "endless", "time", "control", "echo"])
def test_garbage_from_the_store_harms_nothing(member, impostor, answer, cause):
    proxy = member(f"redis://:hunter22@{impostor(answer)}")
    proxy.wait_for_log(f"{LOST}.*{cause}")
    assert proxy.get().status == 200 and "hunter2" not in proxy.diagnostics


def test_a_reload_adds_keeps_renames_and_drops_the_fleet(member, store, new_folder):
    server = store()

    def connections():
        return re.findall(rb"^id=(\d+) addr=127", server.call("CLIENT", "LIST"), re.M)

    proxy = member(False)
    assert fleet_of(proxy) is None
    proxy.reload(fleet=server.url)
    wait_until_joined(proxy)
    before = connections()
    proxy.reload(fleet=server.url, timeouts={"total": "9s"})
    assert fleet_of(proxy)["connected"] and connections() == before

    broken = new_folder() / "ca.pem"
    broken.write_text("no certificate")
    draft = proxy.config_file.with_suffix(".new")
    secure = {"url": f"rediss://{server.address}", "tls": {"ca_file": str(broken)}}
    draft.write_text(proxy.config_text(fleet=secure))
    draft.rename(proxy.config_file)
    proxy.wait_for_log("reload failed")
    assert fleet_of(proxy)["connected"] and connections() == before

    proxy.reload(fleet={"url": server.url, "name": "other"})
    proxy.wait_for_log("joined fleet .*other")
    proxy.reload(fleet=False)
    eventually(lambda: not connections(), "the connection to close")
    assert fleet_of(proxy) is None and proxy.get().status == 200
