"""Event streams that fail after their 200, on real sockets and through the vendors' SDKs."""
import json
import re
import subprocess
import time
import zlib

import pytest
import yaml

from support.endpoints import states, urls
from support.sdks import ANTHROPIC, E2E, OPENAI, PROMPT
from support.upstream import Gate, raw
from support.waiting import eventually

PAGE = (E2E.parents[1] / "docs" / "streams.md").read_text()
SSE = {"Content-Type": "text/event-stream"}
WATCHING = {"stream": {"content": "event: delta"}}


def settings_for(api):
    block = re.search(rf"^### {api}\n.*?```yaml\n(.*?)```", PAGE, re.S | re.M)[1]
    return yaml.safe_load(block)["retry_config"]


def data(content):
    return f"data: {json.dumps(content, separators=(',', ':'))}\n\n".encode()


def event(name, **members):
    return f"event: {name}\n".encode() + data({"type": name, **members})


def events(*pieces, then=lambda call: call.end(), headers=SSE):
    def step(call):
        call.whole().start(200, headers)
        for piece in pieces:
            call.send(piece)
        then(call)

    return step


def cut(call):
    call.abort()


def stay_open(call):
    call.wait_closed()


OPENING, CONTENT, ERROR = event("start"), event("delta"), event("error")


@pytest.mark.parametrize("client_side, upstream_side", [("h1", "h1"), ("h2", "h2"), ("h1", "h2-tls")])
def test_the_client_gets_one_clean_stream_and_its_content_at_once(pair, client_side, upstream_side):
    content_seen = Gate()
    serves = events(OPENING, CONTENT, then=content_seen.then(lambda call: call.end()))
    steps = events(OPENING, ERROR, then=stay_open), events(OPENING, then=cut), events(OPENING, CONTENT[:-4])
    proxy, _ = pair(client_side, upstream_side, *steps, serves, retry={**WATCHING, "attempts": 4})
    response = proxy.send()
    assert response.read_up_to(len(OPENING + CONTENT)) == OPENING + CONTENT
    content_seen.set()
    assert (response.whole().body, response.status) == (OPENING + CONTENT, 200)
    assert proxy.access_entry()["attempts"][0]["outcome"] == "error event"
    assert proxy.metric("stream_failures_total") >= 2


def test_endless_pings_end_in_a_504(serve, upstream):
    def pings(call):
        for _ in range(1000):
            call.send(event("ping"))
            time.sleep(0.02)

    settings = {"attempts": 2, "stream": {"content": "event: delta", "timeout": "100ms"}}
    response = serve(upstream(events(OPENING, then=pings)), settings).get()
    assert (response.verdict, response.json["detail"]) == ((504, 2, "attempts"), "content timeout")


def test_a_closed_connection_is_a_cut_and_a_stated_length_is_an_end(serve, upstream):
    head = b"HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\n"
    whole = raw(head + b"Content-Length: %d\r\n\r\n%b" % (len(OPENING), OPENING))
    response = serve(upstream(raw(head + b"\r\n" + OPENING), whole), WATCHING).get()
    assert (response.verdict, response.body) == ((200, 2, None), OPENING)


@pytest.mark.parametrize("upstream_side", ["h1", "h2"])
def test_the_answer_to_head_is_not_held(pair, upstream_side):
    proxy, _ = pair("h1", upstream_side, lambda call: call.start(200, SSE, end=True), retry=WATCHING)
    assert proxy.request("HEAD").verdict == (200, 1, None)


def test_a_compressed_stream_is_judged_and_passed_on_as_it_came(serve, upstream):
    def gzipped(text):
        packer = zlib.compressobj(wbits=31)
        return packer.compress(text.replace(b"\n", b"\r")) + packer.flush(zlib.Z_SYNC_FLUSH)

    def byte_by_byte(body):
        return events(*(bytes([byte]) for byte in body), then=stay_open, headers=headers)

    headers, good = {**SSE, "Content-Encoding": "gzip"}, gzipped(OPENING + CONTENT)
    server = upstream(byte_by_byte(gzipped(OPENING + ERROR)), byte_by_byte(good))
    response = serve(server, WATCHING).send(headers={"Accept-Encoding": "br, gzip"})
    assert (response.read_up_to(len(good)), response.verdict) == (good, (200, 2, None))
    assert server.calls[0].headers["accept-encoding"] == "gzip"


def test_a_replica_whose_streams_fail_is_ejected(serve, upstream):
    servers = [upstream(events(OPENING, ERROR)), upstream(events(OPENING, CONTENT))]
    proxy = serve(urls(servers), WATCHING)
    eventually(lambda: proxy.get() and states(proxy)[0] == "ejected", "the failing replica to be ejected")
    assert proxy.get().body == OPENING + CONTENT


def chunk(finish_reason=None, **delta):
    choice = {"index": 0, "delta": delta, "logprobs": None, "finish_reason": finish_reason}
    return data({"id": "c", "object": "chat.completion.chunk", "choices": [choice]})


def response_event(name, error=None):
    # The Responses API echoes the request's instructions, which may be long and may say anything.
    instructions = 'event: error\n{"code": "invalid_prompt"}' + "x" * 100_000
    return event(name, response={"id": "r", "error": error, "instructions": instructions, "output": []})


def candidate(*parts, **members):
    content = {"candidates": [{"content": {"parts": parts, "role": "model"}, **members}]}
    return f"data: {json.dumps(content)}\r\n\r\n".encode()


def gemini_error(code, status):
    return json.dumps({"error": {"code": code, "message": "no", "status": status}}, indent=2).encode() + b"\n"


MESSAGE = {"id": "m", "role": "assistant", "content": [], "usage": {"input_tokens": 1, "output_tokens": 1}}
# `content` lists each kind of first content, with the text "Hi" first.
APIS = {
    "OpenAI Chat Completions": dict(
        opening=chunk(role="assistant", content="", refusal=None),
        content=[
            chunk(content="Hi"),
            chunk(content='"'),
            chunk(refusal="No"),
            chunk(content=None, tool_calls=[{"index": 0, "function": {"name": "f", "arguments": ""}}]),
            chunk("content_filter"),
        ],
        closing=chunk("stop") + b"data: [DONE]\n\n",
        passing=[data({"error": {"message": "sorry", "type": "server_error"}})],
        hopeless=data({"error": {"message": "hopeless", "type": "invalid_request_error"}}),
    ),
    "OpenAI Responses": dict(
        opening=response_event("response.created")
        + response_event("response.in_progress")
        + event("response.output_item.added", item={"type": "message", "content": []})
        + event("response.content_part.added", part={"type": "output_text", "text": ""}),
        content=[
            event("response.output_text.delta", delta="Hi"),
            event("response.refusal.delta", delta="No"),
            event("response.function_call_arguments.delta", delta="{"),
            event("response.reasoning_summary_text.delta", delta="Hm"),
            event("response.mcp_call.in_progress"),
            response_event("response.incomplete"),
        ],
        closing=response_event("response.completed"),
        passing=[
            response_event("response.failed", {"code": "server_error", "message": "sorry"}),
            event("error", code="server_error", message="sorry"),
        ],
        hopeless=event("error", error={"code": "context_length_exceeded", "message": "hopeless"}),
    ),
    "Anthropic": dict(
        opening=event("message_start", message=MESSAGE)
        + event("content_block_start", index=0, content_block={"type": "text", "text": ""})
        + event("ping"),
        content=[
            event("content_block_delta", index=0, delta={"type": "text_delta", "text": "Hi"}),
            event("message_delta", delta={"stop_reason": "refusal"}),
        ],
        closing=event("content_block_stop", index=0) + event("message_stop"),
        passing=[event("error", error={"type": "overloaded_error", "message": "Overloaded"})],
        hopeless=event("error", error={"type": "invalid_request_error", "message": "hopeless"}),
    ),
    "Gemini": dict(
        opening=candidate({"text": ""}),
        content=[
            candidate({"text": "Hi"}),
            candidate({"functionCall": {"name": "f", "args": {}}}),
            candidate(finishReason="SAFETY"),
            data({"promptFeedback": {"blockReason": "SAFETY"}}),
        ],
        passing=[gemini_error(503, "UNAVAILABLE"), data({"error": {"code": 500, "status": "INTERNAL"}})],
        hopeless=gemini_error(400, "INVALID_ARGUMENT"),
    ),
}


@pytest.mark.parametrize("name", APIS)
def test_the_manuals_settings_tell_content_from_errors(serve, upstream, name):
    api, server = APIS[name], upstream()
    proxy = serve(server, settings_for(name))
    for error in api["passing"]:
        for content in api["content"]:
            server.play(events(api["opening"], error), events(api["opening"], content, then=stay_open))
            response, expected = proxy.send("POST", body=b"{}"), api["opening"] + content
            assert (response.read_up_to(len(expected)), response.verdict) == (expected, (200, 2, None))
            response.connection.reset()
    server.play(events(api["opening"], api["hopeless"]))
    assert proxy.request("POST", body=b"{}").verdict == (200, 1, "not_retryable")


@pytest.mark.parametrize("name", ["Anthropic", "OpenAI Responses"])
def test_the_manuals_settings_for_long_thoughts_commit_before_any_text(serve, upstream, name):
    content = re.search(f"`content: '([^']*)'` for {name.split()[-1]}", PAGE)[1]
    opening = APIS[name]["opening"]
    proxy = serve(upstream(events(opening, then=stay_open)), {"stream": {"content": content}})
    assert proxy.send().read_up_to(len(opening)) == opening


@pytest.mark.parametrize(
    "name, sdk, create, text",
    [
        ("OpenAI Chat Completions", OPENAI, "openai.chat.completions.create", "choices[0].delta.content"),
        ("OpenAI Responses", OPENAI, "openai.responses.create", "delta"),
        ("Anthropic", ANTHROPIC, "anthropic.messages.create", "delta?.text"),
    ],
    ids=["chat", "responses", "anthropic"],
)
def test_an_sdk_reads_one_clean_stream_or_throws_the_error(serve, upstream, name, sdk, create, text):
    reads_twice = f"""{{
        const read = async () => {{
          const texts = [];
          for await (const event of await {create}({{ {PROMPT}, stream: true }}))
            texts.push(event.{text} ?? "");
          return [texts.join(""), texts.length];
        }};
        return [await read(), await read().catch((error) => error.message)];
    }}"""
    api = APIS[name]
    opening, good = api["opening"], api["opening"] + api["content"][0] + api["closing"]
    server = upstream(
        events(opening, api["passing"][0]),
        events(opening, then=cut),
        events(good),
        events(opening, api["hopeless"]),
    )
    answer, thrown = sdk.call(serve(server, settings_for(name)), reads_twice)["result"]
    assert answer == ["Hi", len(re.findall(rb'^data: \{(?!"type":"ping")', good, re.M))]
    assert "hopeless" in thrown
    assert [call.headers["x-stainless-retry-count"] for call in server.calls] == ["0"] * 4


@pytest.mark.parametrize(
    "flags, retried",
    [
        (("--body", OPENING + ERROR), True),
        (("--body", OPENING + CONTENT + ERROR), False),
        (("--body", OPENING + CONTENT[:-4]), True),
        (("--error", "content timeout"), True),
    ],
    ids=["error", "content", "cut", "timeout"],
)
def test_explain_covers_streams(binary, tmp_path, flags, retried):
    file = tmp_path / "config.yaml"
    file.write_text(json.dumps({"upstream": "http://app", "retry_config": {**WATCHING, "retry_on": [429]}}))
    if flags[0] == "--body":
        flags += ("--status", "200", "--response-header", "Content-Type: text/event-stream")
    verdict = json.loads(subprocess.check_output([binary, "explain", file, "--json", *flags], timeout=60))
    assert (verdict["failed"], verdict["retried"]) == (retried, retried)
