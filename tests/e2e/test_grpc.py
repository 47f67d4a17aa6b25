"""grpcio on both sides of the proxy."""
import queue
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import grpc
import pytest

from support.stream import MIB, payload
from support.waiting import PATIENCE, at_least

UNAVAILABLE = grpc.StatusCode.UNAVAILABLE
IDEMPOTENT = {"idempotent": True}


class Service(grpc.GenericRpcHandler):
    """Its methods take and give bytes. Each call first fails with the next of `failures`, if there is one."""

    def __init__(self):
        self.failures, self.failure_metadata, self.calls, self.time_left = [], (), [], []
        self.waiting, self.cancelled = threading.Event(), threading.Event()

    def service(self, details):
        def handler(requests, context):
            self.calls.append(time.monotonic())
            self.time_left.append(context.time_remaining())
            if self.failures:
                if details.method.endswith("after_head"):
                    context.send_initial_metadata([("early", "yes")])
                context.set_trailing_metadata(self.failure_metadata)
                context.abort(self.failures.pop(0), "on purpose")
            yield from getattr(self, details.method.split("/")[-1])(requests, context)

        return grpc.stream_stream_rpc_method_handler(handler)

    def echo(self, requests, context):
        context.set_trailing_metadata([("sum-bin", b"\0\xff")])
        yield from requests

    echo_after_head = echo

    def join(self, requests, context):
        yield b"".join(requests)

    def split(self, requests, context):
        yield from next(requests).split()

    def fail_after_a_message(self, requests, context):
        yield b"first"
        context.abort(UNAVAILABLE, "too late")

    def wait(self, requests, context):
        context.add_callback(self.cancelled.set)
        self.waiting.set()
        self.cancelled.wait(PATIENCE)
        yield b""


@pytest.fixture
def service():
    return Service()


@pytest.fixture
def channel_to(serve):
    with ExitStack() as stack:

        def start(address, retry=(), **keys):
            proxy = serve({"url": address, "http2": True}, retry, **keys)
            return stack.enter_context(grpc.insecure_channel(proxy.address, [("grpc.enable_retries", 0)]))

        yield start


@pytest.fixture
def channel(channel_to, service):
    server = grpc.server(ThreadPoolExecutor(4), [service], options=[("grpc.so_reuseport", 0)])
    port = server.add_insecure_port("127.0.0.1:0")
    server.start()
    yield lambda retry=(): channel_to(f"127.0.0.1:{port}", retry)
    server.stop(0).wait()


def call(channel, method="echo", request=b"hello", timeout=PATIENCE):
    return channel.unary_unary(f"/test.Service/{method}").with_call(request, timeout)


def error_of(function, *arguments, **options):
    with pytest.raises(grpc.RpcError) as raised:
        function(*arguments, **options)
    return raised.value


@pytest.mark.parametrize("method", ["echo", "echo_after_head"])
def test_a_status_before_any_message_is_retried(channel, service, method):
    service.failures = [UNAVAILABLE, grpc.StatusCode.RESOURCE_EXHAUSTED]
    answer, details = call(channel(IDEMPOTENT), method, payload(MIB))
    assert (answer, len(service.calls)) == (payload(MIB), 3)
    assert dict(details.initial_metadata())["x-retry-attempts"] == "3"
    assert dict(details.initial_metadata())["grpc-previous-rpc-attempts"] == "2"
    assert dict(details.trailing_metadata())["sum-bin"] == b"\0\xff"


def test_a_client_stream_is_replayed(channel, service):
    service.failures = [UNAVAILABLE]
    join = channel(IDEMPOTENT).stream_unary("/test.Service/join")
    assert (join(iter([b"a", b"b", b"c"]), PATIENCE), len(service.calls)) == (b"abc", 2)


def test_a_server_stream_is_retried(channel, service):
    service.failures = [UNAVAILABLE]
    split = channel(IDEMPOTENT).unary_stream("/test.Service/split")
    assert (list(split(b"a b c", PATIENCE)), len(service.calls)) == ([b"a", b"b", b"c"], 2)


def test_a_conversation_is_retried_and_then_flows_both_ways(channel, service):
    service.failures = [UNAVAILABLE]
    requests = queue.Queue()
    answers = channel(IDEMPOTENT).stream_stream("/test.Service/echo")(iter(requests.get, None), PATIENCE)
    for message in (b"one", b"two", b"three"):
        requests.put(message)
        assert next(answers) == message
    requests.put(None)
    assert (list(answers), answers.code(), len(service.calls)) == ([], grpc.StatusCode.OK, 2)


def test_a_call_is_a_post_and_not_resent_unless_declared_idempotent(channel, service):
    service.failures = [UNAVAILABLE]
    error = error_of(call, channel())
    assert (error.code(), error.details(), len(service.calls)) == (UNAVAILABLE, "on purpose", 1)


def test_a_status_after_a_message_is_not_retried(channel, service):
    answers = channel(IDEMPOTENT).unary_stream("/test.Service/fail_after_a_message")(b"", PATIENCE)
    assert next(answers) == b"first"
    assert (error_of(next, answers).details(), len(service.calls)) == ("too late", 1)


def test_other_statuses_are_retried_only_if_named(channel, service):
    service.failures = [grpc.StatusCode.ABORTED, grpc.StatusCode.NOT_FOUND]
    error = error_of(call, channel({**IDEMPOTENT, "retry_on": [{"grpc": ["aborted"]}]}))
    assert (error.code(), len(service.calls)) == (grpc.StatusCode.NOT_FOUND, 2)


@pytest.mark.parametrize("method", ["echo", "echo_after_head"])
def test_pushback_is_waited_out(channel, service, method):
    service.failures, service.failure_metadata = [UNAVAILABLE], [("grpc-retry-pushback-ms", "300")]
    assert call(channel(IDEMPOTENT), method)[0] == b"hello"
    first, second = service.calls
    assert second - first >= at_least(0.3)
    assert service.time_left[1] < PATIENCE - 0.1


@pytest.mark.parametrize("method", ["echo", "echo_after_head"])
def test_a_negative_pushback_forbids_a_retry(channel, service, method):
    service.failures, service.failure_metadata = [UNAVAILABLE], [("grpc-retry-pushback-ms", "-1")]
    assert (error_of(call, channel(IDEMPOTENT), method).code(), len(service.calls)) == (UNAVAILABLE, 1)


def test_a_wait_past_the_calls_deadline_is_not_begun(channel, service):
    service.failures = [UNAVAILABLE]
    error = error_of(call, channel({**IDEMPOTENT, "initial_delay": "30s"}), timeout=10)
    assert (error.code(), error.details()) == (UNAVAILABLE, "on purpose")


def test_cancelling_a_call_reaches_the_upstream(channel, service):
    future = channel().unary_unary("/test.Service/wait").future(b"")
    assert service.waiting.wait(PATIENCE)
    future.cancel()
    assert service.cancelled.wait(PATIENCE)


def test_the_proxys_own_errors_are_grpc_statuses(channel_to, upstream):
    error = error_of(call, channel_to(upstream(up=False).url))
    assert error.code() == UNAVAILABLE and "connection refused" in error.details()
    silent = upstream(lambda stream: stream.wait_closed(), http2=True)
    error = error_of(call, channel_to(silent.url, timeouts={"attempt": "100ms"}))
    assert error.code() == grpc.StatusCode.DEADLINE_EXCEEDED and "timeout" in error.details()
