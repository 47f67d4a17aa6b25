"""The same odd messages go through nginx and through the proxy. docs/protocols.md lists each difference."""
import subprocess
from contextlib import closing

import pytest

from support.http1 import Http1Connection
from support.odd_messages import REQUESTS, RESPONSES
from support.programs import Nginx, program
from support.proxy import open_socket
from support.stream import Broken
from support.upstream import echo, raw
from support.waiting import PATIENCE

RESPONSES_ONLY_WE_REFUSE = {
    "length then chunked",
    "chunked then length",
    "lengths that differ",
    "length with a sign",
    "length with a unit",
    "length too large",
}

# Either nginx or curl refuses each of these.
RESPONSES_WE_ALSO_TAKE = {
    "blank line first",
    "tab before the status",
    "trailer with no colon",
    "version 1",
    "version 0.9",
    "version 1.2",
    "version 1.10",
    "version 3.0",
    "space before the colon",
    "tab before the colon",
    "folded",
    "folded before the value",
    "blank fold",
    "empty name",
    "space in a name",
    "control byte in a name",
    "size with twenty zeros",
    "two CRs after a size",
}

REQUESTS_ONLY_WE_REFUSE = {
    "LF first",
    "LF throughout",
    "LF after a value",
    "LF ends the head",
    "LF after a size",
    "LF after a chunk",
    "LF throughout the chunks",
    "LF after a trailer",
    "two CRs after a value",
    "two spaces before the target",
    "two spaces before the version",
    "space after the version",
    "no version",
    "space and no version",
    "version 1.2",
    "fragment in the target",
    "no colon",
    "brackets in a name",
    "Latin-1 name",
    "control bytes in a value",
    "odd Connection",
    "unknown expectation",
    "spaces after a size",
    "tab after a size",
    "words after a size",
    "empty extension",
    "extension with an open quote",
    "control byte in an extension",
    "trailer with a space before the colon",
    "trailer with no colon",
    "trailer with a length",
    "trailer indented",
    "trailer with a misspelt length",
    "target with another scheme",
    "NUL in a trailer",
}

REQUESTS_ONLY_WE_TAKE = {
    "method in lower case",
    "bad escape in the target",
    "target above the root",
    "folded",
    "folded before the value",
    "length with tabs",
    "length twice",
    "length as a list",
    "chunked with a comma",
    "empty Host",
    "escaped NUL in the target",
    "OPTIONS for the server",
    "TRACE",
}


@pytest.fixture
def nginx_before(new_folder):
    """Starts nginx as a proxy for a URL."""
    started = []

    def start(url):
        directives = f"error_log /dev/null; location / {{ proxy_http_version 1.1; proxy_pass {url}; }}"
        started.append(Nginx(new_folder(), directives))
        return started[-1]

    yield start
    for server in started:
        server.finish()


def fetched_by_curl(url):
    command = [program("curl"), "--disable", "--silent", "--write-out", "%{http_code}", url]
    result = subprocess.run(command, capture_output=True, timeout=PATIENCE)
    status, body = int(result.stdout[-3:]), result.stdout[:-3]
    return (status, body) if result.returncode == 0 and status != 502 else None


def fetched_strictly(proxy):
    """The tests' own reader fails on any response that is not in clean form."""
    try:
        response = proxy.get()
    except Broken:
        return None
    return (response.status, response.body) if response.status != 502 else None


def test_responses_differ_only_as_listed(serve, upstream, nginx_before):
    server = upstream()
    proxy, nginx = serve(server, {"attempts": 1}), nginx_before(server.url)
    refused, also_taken = set(), set()
    for name, response in RESPONSES.items():
        server.play(raw(response))
        direct, ours = fetched_by_curl(server.url), fetched_strictly(proxy)
        both_take_it = direct is not None and direct == fetched_by_curl(nginx.url)
        if both_take_it and ours is None:
            refused.add(name)
        elif both_take_it:
            assert ours == direct, name
        elif ours is not None:
            assert ours == (200, b"ok"), name
            also_taken.add(name)
    assert (refused, also_taken) == (RESPONSES_ONLY_WE_REFUSE, RESPONSES_WE_ALSO_TAKE)


def is_taken_by(nginx, request):
    with closing(Http1Connection(open_socket(nginx.address))) as connection:
        connection.write(request)
        # An answer in HTTP/0.9 has no status line.
        return connection.read().startswith((b"HTTP/1.1 200", b"GET /"))


def test_requests_differ_only_as_listed_and_each_is_answered(serve, upstream, nginx, nginx_before):
    proxy, front = serve(upstream(echo), limits={"header_timeout": "1h"}), nginx_before(nginx.url)
    ours = set()
    for name, request in REQUESTS.items():
        response = proxy.send_raw(request).whole()
        if response.status == 200:
            assert response.body == b"ok", name
            ours.add(name)
        else:
            assert (response.status in (400, 417, 501), response.wait_closed()) == (True, b""), name
        response.connection.close()
    theirs = {name for name, request in REQUESTS.items() if is_taken_by(front, request)}
    assert (theirs - ours, ours - theirs) == (REQUESTS_ONLY_WE_REFUSE, REQUESTS_ONLY_WE_TAKE)
