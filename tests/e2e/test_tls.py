"""Certificates, towards upstreams and clients."""
import shutil
import signal
import ssl

import pytest

from support.certificates import Authority, common_name
from support.egress import tunnel_to
from support.endpoints import states
from support.upstream import raw, reply
from support.waiting import eventually


def trusting(authority, server, **tls):
    return {"url": server.url, "tls": {"ca_file": authority.file, **tls}}


def replace(identity, by):
    shutil.copy(by.cert_file, identity.cert_file)
    shutil.copy(by.key_file, identity.key_file)


def test_an_upstream_gets_its_own_name_in_sni_and_host_with_no_setting(serve, upstream, authority, resolver):
    server = upstream(tls=authority.issue(names=["upstream.test"]).server_context())
    resolver.point("upstream.test", server.host)
    proxy = serve(
        f"https://upstream.test:{server.port}", env={**resolver.env, "SSL_CERT_FILE": authority.file}
    )
    assert proxy.get().status == 200
    call = server.calls[0]
    assert (call.connection.server_name, call.headers["host"]) == (
        "upstream.test",
        f"upstream.test:{server.port}",
    )


def test_an_address_is_verified_but_not_sent_as_sni(serve, upstream, authority, identity):
    server = upstream(tls=identity.server_context())
    assert serve(trusting(authority, server)).get().status == 200
    assert server.connections[0].server_name is None


def test_server_name_is_sent_and_verified(serve, upstream, authority):
    server = upstream(tls=authority.issue(names=["inner.test"]).server_context())
    assert serve(trusting(authority, server, server_name="inner.test")).get().status == 200
    assert server.connections[0].server_name == "inner.test"


@pytest.mark.parametrize(
    "written, sent",
    [("inner.test.", "inner.test"), ("INNER.Test.", "inner.test"), ("127.0.0.1.", None), ("[::1]", None)],
)
def test_server_name_is_put_in_the_form_that_tls_wants(serve, upstream, authority, written, sent):
    server = upstream(tls=authority.issue(names=["inner.test", "127.0.0.1", "::1"]).server_context())
    assert serve(trusting(authority, server, server_name=written)).get().status == 200
    assert server.connections[0].server_name == sent


def test_a_final_dot_does_not_excuse_a_wrong_name(serve, upstream, authority, identity):
    server = upstream(tls=identity.server_context())
    assert "mismatch" in serve(trusting(authority, server, server_name="other.test.")).get().json["detail"]


def test_a_urls_final_dot_is_for_the_lookup_alone(serve, upstream, store, authority, identity, resolver):
    server, tls = upstream(tls=identity.server_context()), {"ca_file": authority.file}
    resolver.point("upstream.test.", server.host)
    proxy = serve(
        {"url": f"https://Upstream.test.:{server.port}", "tls": tls, "health_check": "/ready"},
        fleet={"url": f"rediss://upstream.test.:{store(identity=identity).port}", "tls": tls},
        env=resolver.env,
    )
    eventually(lambda: "healthy" in states(proxy), "a health check to pass")
    proxy.wait_for_metric("fleet_connected", 1)
    assert proxy.get().status == 200
    assert {call.target for call in server.calls} == {"/ready", "/"}
    assert {call.connection.server_name for call in server.calls} == {"upstream.test"}


def test_an_egress_proxy_is_given_the_final_dot_to_look_up(serve, upstream, authority, identity):
    server = upstream(tls=identity.server_context())
    egress = upstream(tunnel_to(server))
    proxy = serve({"url": "https://upstream.test.", "proxy": egress.url, "tls": {"ca_file": authority.file}})
    assert proxy.get().status == 200
    assert egress.calls[0].target == "upstream.test.:443"
    assert server.connections[0].server_name == "upstream.test"


def test_a_route_for_a_host_and_port_takes_a_final_dot(serve, upstream):
    named, other = upstream(201), upstream(200)
    matches = [{"host": "a.test.:8443"}, {"host": "*.b.test:8443"}]
    proxy = serve(other, routes=[{"match": match, "upstream": named.url} for match in matches])
    hosts = ["a.test:8443", "A.test.:8443", "x.b.test.:8443", "a.test.", "a.test.:443", "b.test.:8443"]
    assert [proxy.get("/", {"Host": host}).status for host in hosts] == [201] * 3 + [200] * 3


@pytest.mark.parametrize(
    "fault, words", [("wrong name", "mismatch"), ("expired", "expired"), ("unknown issuer", "issuer")]
)
def test_a_bad_certificate_is_a_502_that_says_which_and_is_not_retried(
    serve, upstream, authority, new_folder, fault, words
):
    identity = {
        "wrong name": lambda: authority.issue(names=["other.test"]),
        "expired": lambda: authority.issue(days_left=-1),
        "unknown issuer": lambda: Authority(new_folder()).issue(),
    }[fault]()
    server = upstream(tls=identity.server_context())
    response = serve(trusting(authority, server)).get()
    assert (response.verdict, server.calls) == ((502, 1, "not_retryable"), [])
    assert "tls_certificate_error" in response.headers["proxy-status"]
    assert words in response.json["detail"]


def test_a_connection_made_without_verification_serves_no_route_that_wants_it(serve, upstream, identity):
    server = upstream(tls=identity.server_context())
    lax = {"match": {"prefix": "/lax"}, "upstream": {"url": server.url, "tls": {"verify": False}}}
    proxy = serve(server, routes=[lax])
    assert [proxy.get("/lax").status, proxy.get("/strict").status] == [200, 502]
    assert "verify" in proxy.diagnostics


def test_a_client_certificate_is_presented_and_reread_on_reload(serve, upstream, authority, identity):
    server = upstream(tls=identity.server_context(clients_from=authority))
    assert serve(trusting(authority, server)).get().status == 502
    own = authority.issue("first")
    proxy = serve(trusting(authority, server, **own.settings))
    assert proxy.get().status == 200
    replace(own, by=authority.issue("second"))
    proxy.reload()
    assert proxy.get().status == 200
    assert [common_name(call.connection.certificate) for call in server.calls] == ["first", "second"]


@pytest.mark.parametrize("version", [ssl.TLSVersion.TLSv1_2, ssl.TLSVersion.TLSv1_3], ids=["1.2", "1.3"])
def test_sessions_with_an_upstream_are_resumed(serve, upstream, authority, identity, version):
    context = identity.server_context()
    context.maximum_version = version
    server = upstream(reply(headers={"Connection": "close"}), tls=context)
    proxy = serve(trusting(authority, server))
    assert [proxy.get().status for _ in range(3)] == [200] * 3
    assert [connection.resumed for connection in server.connections] == [False, True, True]


def test_http2_can_be_declined(serve, upstream, authority, identity):
    server = upstream(tls=identity.server_context())
    server.tls.set_alpn_protocols(["h2", "http/1.1"])
    assert serve({**trusting(authority, server), "http2": False}).get().status == 200
    assert server.calls[0].version == "HTTP/1.1"


def test_a_close_delimited_body_without_close_notify_is_not_passed_as_whole(pair):
    proxy, _ = pair("h1", "h1-tls", raw(b"HTTP/1.1 200 OK\r\n\r\n" + bytes(100_000)))
    assert proxy.send().until_broken().status == 200


def test_clients_resume_sessions_on_any_worker(pair, authority):
    proxy, _ = pair("h1-tls", "h1", workers=2)
    context = authority.client_context()
    first = proxy.connect(context=context)
    first.get()
    for _ in range(4):
        again = proxy.connect(context=context, session=first.socket.session)
        assert again.socket.session_reused and again.get().status == 200


def test_the_proxys_certificate_is_reread_and_a_bad_one_changes_nothing(serve, upstream, authority):
    def presented():
        return common_name(proxy.connect().socket.getpeercert())

    own = authority.issue("first")
    proxy = serve(upstream(), tls=own.settings)
    earlier = proxy.connect()
    shutil.copy(authority.issue().key_file, own.key_file)
    proxy.signal(signal.SIGHUP)
    proxy.wait_for_log("reload failed")
    assert presented() == "first"
    replace(own, by=authority.issue("second"))
    eventually(lambda: presented() == "second", "the new certificate")
    assert earlier.get().status == 200


def test_plain_text_on_a_tls_port_ends_that_connection_alone(pair, authority):
    proxy, server = pair("h1-tls", "h1")
    proxy.authority = None
    assert b"200" not in proxy.send().wait_closed()
    proxy.authority = authority
    assert (proxy.get().status, len(server.calls)) == (200, 1)
