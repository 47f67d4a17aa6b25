"""tls.client_ca_file, against curl and Python's ssl."""
import codecs
import json
import re
import shutil
import ssl
import subprocess
from contextlib import closing
from pathlib import Path

import jsonschema
import pytest
from cryptography.x509.oid import ExtendedKeyUsageOID

from support.certificates import Authority
from support.programs import curl, run
from support.proxy import open_socket
from support.stream import MIB, Broken
from support.waiting import PATIENCE, eventually

TLS_1_2, TLS_1_3 = ssl.TLSVersion.TLSv1_2, ssl.TLSVersion.TLSv1_3
VERSIONS = pytest.mark.parametrize("version", [TLS_1_2, TLS_1_3], ids=["1.2", "1.3"])
REFUSED = "tls_handshakes_refused_total"


def pem(holder):
    return Path(holder.file).read_text()


def with_chain(identity, *intermediates):
    with open(identity.cert_file, "a") as file:
        file.writelines(map(pem, intermediates))
    return identity


def alert_from(proxy, context, body=b"", **options):
    """Under TLS 1.3 a client hears of its refusal only when it reads."""
    with pytest.raises((ssl.SSLError, Broken)) as caught:
        with closing(proxy.connect(context=context, **options)) as connection:
            connection.request("PUT", body=body)
    return str(caught.value)


@pytest.fixture
def clients(new_folder):
    return Authority(new_folder())


@pytest.fixture
def ca_file(new_folder, clients):
    return Path(shutil.copy(clients.file, new_folder() / "clients.pem"))


@pytest.fixture
def start(serve, upstream, identity, ca_file):
    def started(**keys):
        server = upstream()
        return serve(server, tls={**identity.settings, "client_ca_file": str(ca_file)}, **keys), server

    return started


@pytest.fixture
def holding(authority):
    """Makes the context of a client with that identity, or with none."""

    def make(identity, version=TLS_1_3, protocol="http/1.1"):
        context = authority.client_context([protocol])
        context.maximum_version = version
        if identity:
            context.load_cert_chain(identity.cert_file, identity.key_file)
        return context

    return make


@pytest.fixture
def check(binary, identity, ca_file):
    def checked(status, value="clients.pem"):
        file = ca_file.with_name("c.yaml")
        file.write_text(
            f"tls:\n  cert_file: {identity.cert_file}\n  key_file: {identity.key_file}\n"
            f"  client_ca_file: {value}\n"
        )
        return run(binary, "check", file, status=status).stderr

    return checked


@pytest.mark.parametrize("version", ["1.2", "1.3"])
@pytest.mark.parametrize("http", ["1.1", "2"])
def test_curl_is_served_with_a_certificate_and_alerted_without(start, authority, clients, version, http):
    proxy, server = start()
    own = clients.issue()
    flags = ["--cacert", authority.file, "--tls-max", version, f"--http{http}", proxy.url]
    written = curl(*flags, "-E", own.cert_file, "--key", own.key_file, "-w", " %{http_code} %{http_version}")
    assert written.endswith(f" 200 {http}")
    bare = subprocess.run(["curl", "--disable", "--verbose", *flags], capture_output=True, timeout=PATIENCE)
    assert bare.returncode != 0 and b"(IN), TLS alert" in bare.stderr
    proxy.wait_for_metric(REFUSED, 1, reason="no_certificate")
    assert len(server.calls) == 1


@VERSIONS
def test_a_refused_client_gets_an_alert_and_the_log_says_why(start, holding, clients, new_folder, version):
    proxy, server = start(log={"level": "debug"})
    lapsed, unsent = Authority(new_folder(), clients, days_left=-1), Authority(new_folder(), clients)
    server_only = clients.issue(purpose=ExtendedKeyUsageOID.SERVER_AUTH)
    cases = [
        (None, "certificate required|handshake failure", "no_certificate"),
        (Authority(new_folder()).issue(), "unknown ca", "unknown_authority"),
        (unsent.issue(), "unknown ca", "unknown_authority"),
        (clients.issue("billing", days_left=-1), "certificate expired", 'expired: .*subject "CN=billing"'),
        (with_chain(lapsed.issue(), lapsed), "certificate expired", f"expired: .*CN={lapsed.folder.name}"),
        (server_only, "unsupported certificate", "bad_certificate: .*purpose"),
    ]
    for number, (own, alert, logged) in enumerate(cases, 1):
        assert re.search(alert, alert_from(proxy, holding(own, version), bytes(MIB)))
        assert re.match(logged, proxy.wait_for_log(r"handshake with 127.0.0.1 refused: (.*)", number)[1])
    reasons = ["no_certificate", "unknown_authority", "expired", "bad_certificate"]
    assert [proxy.metric(REFUSED, reason=reason) for reason in reasons] == [1, 2, 2, 1]
    assert server.calls == []
    proxy.wait_for_metric("client_connections", 0)


def test_other_failed_handshakes_are_told_apart_and_a_tcp_probe_is_none(start, clients):
    proxy, _ = start()
    open_socket(proxy.address).close()
    with open_socket(proxy.address) as plain:
        plain.sendall(b"GET / HTTP/1.1\r\n\r\n")
    with pytest.raises(ssl.SSLCertVerificationError):
        proxy.connect(context=clients.client_context())
    proxy.wait_for_log("refused: protocol: http request")
    proxy.wait_for_log("refused: client_alert: .*unknown ca")
    proxy.wait_for_metric("client_connections", 0)
    assert proxy.metric(REFUSED) == 2


def test_a_certificates_name_stays_text_in_the_log(start, holding, new_folder):
    proxy, _ = start(log={"format": "text"})
    alert_from(proxy, holding(Authority(new_folder()).issue('a"\nforged \x1b\xe9')))
    line = proxy.wait_for_log("TLS handshake.*")[0]
    assert line.isascii() and line.isprintable() and "forged" in line and "issuer" in line


def test_each_authority_in_the_file_counts_and_an_intermediate_brings_no_sibling(
    start, holding, clients, ca_file, new_folder
):
    root = Authority(new_folder())
    listed, sibling, below = (Authority(new_folder(), parent) for parent in (root, root, clients))
    ca_file.write_text(pem(clients) + pem(listed))
    proxy, _ = start()
    for own in (clients.issue(), listed.issue(), with_chain(below.issue(), below)):
        assert proxy.connect(http2=True, context=holding(own, protocol="h2")).get().status == 200
    assert "unknown ca" in alert_from(proxy, holding(with_chain(sibling.issue(), sibling, root)))


@VERSIONS
def test_sessions_resume_until_the_file_drops_their_authority(
    start, holding, clients, ca_file, new_folder, version
):
    proxy, _ = start(workers=2)
    context = holding(clients.issue(), version)
    earlier = proxy.connect(context=context)
    earlier.get()
    session = earlier.socket.session
    for _ in range(2):
        again = proxy.connect(context=context, session=session)
        assert again.socket.session_reused and again.get().status == 200
        session = again.socket.session

    ca_file.write_text("")
    proxy.wait_for_log("reload failed")
    assert "alert" in alert_from(proxy, holding(None, version))
    successor = Authority(new_folder())
    ca_file.write_text(pem(successor))
    proxy.wait_for_log("configuration reloaded")
    for _ in range(2):
        assert "unknown ca" in alert_from(proxy, context, session=session)
    assert proxy.connect(context=holding(successor.issue(), version)).get().status == 200
    assert earlier.get().status == 200


@VERSIONS
def test_a_session_from_before_certificates_were_required_is_refused(start, holding, identity, version):
    proxy, _ = start()
    proxy.reload(tls={**identity.settings, "client_ca_file": "off"})
    context = holding(None, version)
    earlier = proxy.connect(context=context)
    assert earlier.get().status == 200
    proxy.reload()
    assert "alert" in alert_from(proxy, context, session=earlier.socket.session)


def test_resuming_does_not_outlast_an_intermediate(start, holding, clients, new_folder):
    proxy, _ = start()

    def resumes(chain):
        try:
            connection = proxy.connect(context=chain["context"], session=chain.get("session"))
            connection.get()
        except (ssl.SSLError, Broken) as error:
            assert "certificate expired" in str(error)
            return False
        chain["session"] = connection.socket.session
        connection.close()
        return True

    def sign_in():
        brief = Authority(new_folder(), clients, days_left=2 / 86_400)
        own = with_chain(brief.issue(), brief)
        chains = [{"context": holding(own, version)} for version in (TLS_1_2, TLS_1_3)]
        return all(map(resumes, chains)) and chains

    for chain in eventually(sign_in, "handshakes before the expiry"):
        eventually(lambda: not resumes(chain), "the session to be refused")
    # The alert leaves before the refusal is counted.
    eventually(lambda: proxy.metric(REFUSED, reason="expired") >= 2, "both refusals to be counted")


def test_health_the_schema_and_config_know_the_key(start, binary, ca_file):
    proxy, _ = start()
    assert run(binary, "health", "--admin", proxy.admin_address).stdout == "ready\n"
    assert proxy.admin("/config").json["tls"]["client_ca_file"] == str(ca_file)
    jsonschema.validate(proxy.config, json.loads(run(binary, "schema").stdout))


def test_every_authority_is_read_however_the_file_was_saved(start, holding, clients, ca_file, new_folder):
    second = Authority(new_folder())
    one, two, mark = pem(clients), pem(second), codecs.BOM_UTF8.decode()
    proxy, _ = start()
    for content in [
        (mark + one + mark + two).replace("\n", "\r\n").encode(),
        (one + two).encode("utf-16"),
        (one.rstrip() + two.rstrip()).encode(),
        ("subject=caf\xe9\n" + one + two).replace("\n", "\n  ").encode(),
    ]:
        ca_file.write_bytes(content)
        proxy.reload()
        for issuer in (clients, second):
            assert proxy.connect(context=holding(issuer.issue())).get().status == 200


def test_a_client_is_told_the_authorities_unless_there_are_too_many(start, clients, ca_file, new_folder):
    def request_for_a_certificate():
        own = clients.issue()
        flags = ["-connect", proxy.address, "-tls1_2", "-cert", own.cert_file, "-key", own.key_file]
        return run("openssl", "s_client", *flags, input="").stdout

    proxy, _ = start()
    assert f"CA names\nCN = {clients.folder.name}" in request_for_a_certificate()
    others = Authority(new_folder())
    many = [Path(others.issue(f"{number:064}").cert_file).read_text() for number in range(400)]
    ca_file.write_text("".join(many) + pem(clients))
    proxy.reload()
    assert "No client certificate CA names sent" in request_for_a_certificate()


def test_an_authority_that_is_commented_out_is_not_trusted(start, holding, clients, ca_file, new_folder):
    ca_file.write_text(re.sub("(?m)^", "# ", pem(clients)) + "\n" + pem(Authority(new_folder())))
    proxy, _ = start()
    assert "unknown ca" in alert_from(proxy, holding(clients.issue()))


def test_a_bad_file_is_an_error_with_its_line_and_mend(check, clients, identity, ca_file):
    good, key = pem(clients), Path(identity.key_file).read_text()
    for content, words in [
        (b"\r\n", "is empty"),
        (b"hello", "is not a PEM file"),
        (key.encode(), "holds a key and no certificate"),
        (ssl.PEM_cert_to_DER_cert(good), "openssl x509 -inform der"),
        ((good + good[:200]).encode(), "cut short, number 2"),
        ((good[:100] + good[108:]).encode(), "damaged or cut short, number 1"),
        ((good + "-----BEGIN X509 CRL-----\n").encode(), "revocation list"),
    ]:
        ca_file.write_bytes(content)
        said = check(2)
        assert 'c.yaml:4:19: tls.client_ca_file: "clients.pem" ' in said and words in said
        assert said.count("\n") == 1 and key.split("\n")[1] not in said
    assert ':4:19: tls.client_ca_file: cannot read "gone.pem": No such file' in check(2, "gone.pem")
    assert "clients need no certificate" in check(2, "${UNSET_FOR_THIS_TEST:-}")
    assert check(0, "off") == ""
