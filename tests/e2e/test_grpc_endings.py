"""However a call ends, grpcio and grpc-js report the same status through the proxy as without it."""
import json
import queue
import signal
import struct
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from urllib.parse import quote, unquote

import grpc
import pytest
from grpc import StatusCode
from h2.errors import ErrorCodes

from support.programs import program, run
from support.stream import KIB
from support.upstream import by_path, hang_up, raw, reply, reset
from support.waiting import PATIENCE

HERE = Path(__file__).resolve().parent
GRPC = {"content-type": "application/grpc"}
MESSAGE = struct.pack(">BI", 0, 5) + b"\n\3one"
OPTIONS = [("grpc.enable_retries", 0), ("grpc.use_local_subchannel_pool", 1)]
CODES = {code.value[0]: code for code in StatusCode}


def call_of(path, metadata=(), timeout=PATIENCE, streams=False):
    return {"path": path, "metadata": dict(metadata), "timeout": timeout, "streams": streams}


def grpcio(address, calls):
    def status_of(path, metadata, timeout, streams):
        requests = queue.Queue()
        requests.put(b"ask")
        if not streams:
            requests.put(None)
        with grpc.insecure_channel(address, OPTIONS) as channel:
            call = channel.stream_stream(path)(iter(requests.get, None), timeout, list(metadata.items()))
            try:
                list(call)
            except grpc.RpcError:
                pass
            requests.put(None)
            return call.code(), call.details()

    return [status_of(**call) for call in calls]


def grpc_js(address, calls):
    output = run("node", HERE / "clients" / "grpc_calls.cjs", address, input=json.dumps(calls)).stdout
    return [(CODES.get(code, code), details) for code, details in json.loads(output)]


@pytest.fixture(params=[grpcio, grpc_js])
def client(request):
    return request.param


def after(head, data, ending):
    def step(call):
        call.whole()
        if head:
            call.start(200, GRPC)
        call.send(data)
        ending(call)

    return step


def trailers(fields):
    return lambda call: call.end(fields)


def only_head(status, fields):
    return lambda call: call.whole().start(status, fields, end=True)


def go_away_and_close(call):
    call.connection.go_away(call.id)
    call.connection.close()


def go_away_and_finish(call):
    call.connection.go_away(call.id)
    call.end({"grpc-status": 5})


def answer_early(code):
    def step(call):
        call.start(200, GRPC)
        call.send(MESSAGE)
        call.end({"grpc-status": 9})
        if code is not None:
            call.abort(code)

    return step


MOMENTS = {
    "before-head": (False, b""),
    "after-head": (True, b""),
    "after-message": (True, MESSAGE),
    "in-prefix": (True, MESSAGE + MESSAGE[:3]),
    "in-message": (True, MESSAGE[:7]),
    "in-large-message": (True, struct.pack(">BI", 0, 100 * KIB) + b"part"),
}
BREAKS = {
    "close": lambda call: call.connection.close(),
    "tcp-reset": lambda call: call.connection.reset(),
    "goaway-and-close": go_away_and_close,
}
ENDINGS = {
    **{f"{how}/{when}": after(*MOMENTS[when], BREAKS[how]) for how in BREAKS for when in MOMENTS},
    **{
        f"reset-{code}/{when}": after(*MOMENTS[when], lambda call, code=code: call.abort(code))
        for code in [*range(14), 99]
        for when in ("before-head", "after-head", "after-message")
    },
    **{f"trailers/{n}": after(True, MESSAGE, trailers({"grpc-status": n})) for n in (0, 5, 14, 99, "x")},
    **{f"trailers-only/{n}": only_head(200, {**GRPC, "grpc-status": n}) for n in (0, 5, 14)},
    **{f"no-trailers/{when}": after(*MOMENTS[when], trailers({})) for when in MOMENTS if MOMENTS[when][0]},
    **{f"http/{n}": reply(n) for n in (200, 302, 400, 401, 403, 404, 429, 500, 502, 503, 504)},
    **{f"http-no-body/{n}": only_head(n, GRPC) for n in (200, 204, 404, 503)},
    **{f"early/{code}": answer_early(code) for code in (None, ErrorCodes.NO_ERROR.value)},
    "reset-8/in-message": after(*MOMENTS["in-message"], lambda call: call.abort(ErrorCodes.CANCEL)),
    "http/html": reply(200, b"<html></html>", {"content-type": "text/html"}),
    "http/with-status": only_head(503, {**GRPC, "grpc-status": 5}),
    "trailers/no-message": after(True, b"", trailers({"grpc-status": 5})),
    "trailers/no-status": after(True, MESSAGE, trailers({"other": "field"})),
    "trailers/in-message": after(True, MESSAGE[:7], trailers({"grpc-status": 5})),
    "goaway/refusing": lambda call: call.whole().connection.go_away(max(call.id - 2, 0)),
    "goaway/finishing": after(True, MESSAGE, go_away_and_finish),
}


def test_every_ending_gives_the_status_of_a_direct_call(serve, upstream, client):
    server = upstream(by_path({f"/{name}": step for name, step in ENDINGS.items()}), http2=True)
    settings = {"url": server.url, "http2": True}
    plain = serve(settings, {"attempts": 1})
    retrying = serve(settings, {"idempotent": True, "attempts": 2, "initial_delay": "1ms"})
    calls = [call_of(f"/{name}", streams=name.startswith("early")) for name in ENDINGS]

    def statuses_at(address):
        return dict(zip(ENDINGS, client(address, calls)))

    with ThreadPoolExecutor(3) as threads:
        direct, *proxied = threads.map(statuses_at, [server.authority, plain.address, retrying.address])
    for name, (code, details) in direct.items():
        assert code != StatusCode.DEADLINE_EXCEEDED, f"{name} never ended"
        assert [each[name][0] for each in proxied] == [code, code], (name, details)


class Service(grpc.GenericRpcHandler):
    """The twin of grpc_service.cjs."""

    def service(self, details):
        def fail(requests, context):
            metadata = dict(context.invocation_metadata())
            context.abort(CODES[int(metadata["code"])], unquote(metadata["details"]))

        def hang(requests, context):
            yield b"first"
            list(requests)

        handler = {"/test.Service/Fail": fail, "/test.Service/Hang": hang}.get(details.method)
        return handler and grpc.stream_stream_rpc_method_handler(handler)


@pytest.fixture(scope="module", params=["grpcio-server", "grpc-js-server"])
def real_server(request):
    if request.param == "grpcio-server":
        server = grpc.server(ThreadPoolExecutor(4), [Service()], options=[("grpc.so_reuseport", 0)])
        port = server.add_insecure_port("127.0.0.1:0")
        server.start()
        yield f"127.0.0.1:{port}"
        server.stop(0).wait()
    else:
        command = [program("node"), HERE / "support" / "grpc_service.cjs"]
        with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
            yield f"127.0.0.1:{int(process.stdout.readline())}"


def test_a_real_servers_statuses_and_messages_arrive_as_they_were(serve, real_server, client):
    proxy = serve({"url": real_server, "http2": True})
    texts = ["no such row: ", " indented", "  ", "50% of café\r\n", "a\tb"]
    calls = [
        call_of("/test.Service/Fail", {"code": "5", "details": quote(text), "padded": " a "}, streams=streams)
        for text in texts
        for streams in (False, True)
    ]
    calls += [call_of("/test.Service/Unknown"), call_of("/test.Service/Hang", timeout=0.1, streams=True)]
    *failures, unknown, late = client(proxy.address, calls)
    assert failures == [(StatusCode.NOT_FOUND, text) for text in texts for _ in range(2)]
    assert (unknown[0], late[0]) == (StatusCode.UNIMPLEMENTED, StatusCode.DEADLINE_EXCEEDED)


def test_a_real_server_without_http2_set_gives_a_message_that_names_the_key(serve, real_server):
    calls = [call_of("/test.Service/Hang", streams=streams) for streams in (False, True)]
    for code, details in grpcio(serve(real_server).address, calls):
        assert code == StatusCode.UNAVAILABLE and "http2: true" in details


def test_every_refusal_of_http1_names_the_key_and_an_answer_is_left_alone(serve, upstream):
    def answer(call):
        call.whole().start(200, GRPC)
        call.send(MESSAGE)
        call.end({"grpc-status": 0})

    cases = {
        "/settings/a": (raw(b"\0\0\0\4\0\0\0\0\0"), StatusCode.UNAVAILABLE, True),
        "/close/a": (hang_up, StatusCode.UNAVAILABLE, True),
        "/reset/a": (reset, StatusCode.UNAVAILABLE, True),
        "/400/a": (400, StatusCode.INTERNAL, True),
        "/404/a": (404, StatusCode.UNIMPLEMENTED, True),
        "/505/a": (505, StatusCode.UNKNOWN, True),
        "/401/a": (401, StatusCode.UNAUTHENTICATED, False),
        "/answer/a": (answer, StatusCode.OK, False),
    }
    proxy = serve(upstream(by_path({path: case[0] for path, case in cases.items()})))
    statuses = grpcio(proxy.address, [call_of(path) for path in cases])
    seen = [(code, "http2: true" in (details or "")) for code, details in statuses]
    assert seen == [case[1:] for case in cases.values()]


def test_oversized_metadata_exhausts_a_resource(serve, upstream, client):
    big = {"big": "x" * (6 * KIB)}
    steps = {
        "/in/head": only_head(200, {**GRPC, "grpc-status": 5, **big}),
        "/in/trailers": after(True, MESSAGE, trailers({"grpc-status": 5, **big})),
    }
    server = upstream(by_path(steps), http2=True)
    proxy = serve({"url": server.url, "http2": True}, limits={"header_size": "4KiB"})
    statuses = client(proxy.address, [call_of("/in/request", big), *map(call_of, steps)])
    assert [code for code, _ in statuses] == [StatusCode.RESOURCE_EXHAUSTED] * 3, statuses


def test_a_stream_that_outlasts_a_shutdown_is_unavailable(serve, upstream):
    server = upstream(after(True, MESSAGE, lambda call: call.wait_closed()), http2=True)
    proxy = serve({"url": server.url, "http2": True}, shutdown={"timeout": "50ms"})
    with grpc.insecure_channel(proxy.address, OPTIONS) as channel:
        call = channel.unary_stream("/a/b")(b"", PATIENCE)
        assert next(call) == MESSAGE[5:]
        proxy.signal(signal.SIGTERM)
        assert (call.code(), call.details()) == (StatusCode.UNAVAILABLE, "the proxy is shutting down")
    assert proxy.wait_for_exit() == 0


def test_a_grpc_web_client_gets_statuses_that_it_can_read(serve, upstream):
    web = {"content-type": "application/grpc-web+proto"}

    def die(call):
        call.whole().start(200, web)
        call.send(MESSAGE + MESSAGE[:7])
        call.connection.close()

    server = upstream(die)
    proxy = serve(server, limits={"header_size": "4KiB"})
    status = b"grpc-status: 14\r\ngrpc-message: the response broke off: connection closed early\r\n"
    cut = proxy.request("POST", "/a/b", web, MESSAGE)
    assert cut.body == MESSAGE + struct.pack(">BI", 0x80, len(status)) + status
    server.stop()
    for more, expected in [({}, "14"), ({"big": "x" * (6 * KIB)}, "8")]:
        error = proxy.request("POST", "/a/b", {**web, **more}, MESSAGE)
        assert (error.status, error.headers["grpc-status"], error.body) == (200, expected, b"")
