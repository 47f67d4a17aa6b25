"""A broken download is finished with Range and If-Range."""
import re

import pytest

from support.stream import KIB, MIB, payload
from support.upstream import Gate, reply

RESUME = {"resume": True, "attempts": 5}
FILE = payload(1 * MIB)
STRONG = {"ETag": '"v1"'}


def download(data=FILE, cut_at=None, validators=STRONG, shift=0):
    """Serves `data` from where Range asks, and hangs up at the offset `cut_at`."""

    def step(call):
        asked = re.fullmatch(r"bytes=(\d+)-\d*", call.headers.get("range") or "")
        first = int(asked[1]) + shift if asked else 0
        headers = {**validators, "Accept-Ranges": "bytes", "Content-Length": len(data) - first}
        if asked:
            headers["Content-Range"] = f"bytes {first}-{len(data) - 1}/{len(data)}"
        call.start(206 if asked else 200, headers)
        call.send(memoryview(data)[first:cut_at])
        call.end() if cut_at is None else call.connection.close()

    return step


def test_100_mib_cut_three_times_arrive_byte_for_byte(serve, upstream):
    data, cuts = payload(100 * MIB), [10 * MIB + 1, 50 * MIB, 100 * MIB - 1]
    server = upstream(*(download(data, cut) for cut in cuts), download(data))
    proxy = serve(server, RESUME)
    response = proxy.get()
    assert response.status == 200 and response.body == data
    assert [(call.headers["range"], call.headers["if-range"]) for call in server.calls[1:]] == [
        (f"bytes={cut}-", '"v1"') for cut in cuts
    ]
    assert proxy.metric("resumes_total") == 3


@pytest.mark.parametrize("side", ["h1", "h2"])
@pytest.mark.parametrize("chunked", [False, True], ids=["length", "chunked"])
def test_a_resume_that_fails_is_itself_retried(pair, side, chunked):
    received = Gate()

    def cut_once_received(call):
        call.start(200, {**STRONG, **({} if chunked else {"Content-Length": len(FILE)})})
        call.send(FILE[: 100 * KIB])
        received.passed()
        call.abort()

    proxy, _ = pair(side, side, cut_once_received, 503, download(), retry=RESUME)
    response = proxy.send()
    response.read_up_to(100 * KIB)
    received.set()
    assert response.whole().body == FILE


def test_a_date_well_before_the_responses_own_is_a_strong_validator(serve, upstream):
    dates = {"Last-Modified": "Mon, 01 Jan 2024 00:00:00 GMT", "Date": "Tue, 02 Jan 2024 00:00:00 GMT"}
    server = upstream(download(cut_at=100 * KIB, validators=dates), download(validators=dates))
    assert serve(server, RESUME).get().body == FILE
    assert server.calls[1].headers["if-range"] == dates["Last-Modified"]


@pytest.mark.parametrize(
    "second",
    [
        reply(200, payload(MIB, seed=2), {"ETag": '"v2"'}),
        download(payload(MIB, seed=2), validators={"ETag": '"v2"'}),
        download(payload(2 * MIB, seed=2)),
        download(shift=1),
        reply(206, FILE[100 * KIB:], STRONG),
        416,
    ],
    ids=[
        "changed",
        "changed but If-Range ignored",
        "another length",
        "another offset",
        "no Content-Range",
        "416",
    ],
)
def test_anything_but_the_rest_of_the_same_resource_breaks_the_stream_off(serve, upstream, second):
    response = serve(upstream(download(cut_at=100 * KIB), second), RESUME).send().until_broken()
    assert len(response.body) <= 100 * KIB and FILE.startswith(response.body)


@pytest.mark.parametrize(
    "method, validators, policy",
    [("GET", {"ETag": 'W/"v1"'}, RESUME), ("GET", {}, RESUME), ("PUT", STRONG, RESUME), ("GET", STRONG, {})],
    ids=["weak validator", "no validator", "not a GET", "not configured"],
)
def test_other_downloads_are_not_resumed(serve, upstream, method, validators, policy):
    server = upstream(download(cut_at=100 * KIB, validators=validators), download())
    serve(server, policy).send(method).until_broken()
    assert len(server.calls) == 1


def test_resuming_spends_attempts(serve, upstream):
    server = upstream(*(download(cut_at=number * 100 * KIB) for number in range(1, 9)))
    response = serve(server, {**RESUME, "attempts": 3}).send().until_broken()
    assert FILE.startswith(response.body) and len(server.calls) == 3
