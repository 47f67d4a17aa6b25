"""The example files for APIs, started by the manual's commands and called through the vendors' SDKs."""
import json
import re
import time

import pytest

from support.providers import Bucket, Provider, error_reply, json_reply
from support.sdks import ANTHROPIC, E2E, GITHUB, OPENAI, PROMPT, S3, STRIPE, Sdk
from support.stream import MIB
from support.upstream import reset


@pytest.fixture
def example(launch):
    """Starts the file that the manual names for an SDK, in front of a stand-in."""

    def start(sdk, server):
        file = E2E.parents[1] / re.search(r"-c (\S+)", sdk.section)[1]
        variable = re.search(r"^(\w+)=", sdk.section, re.M)[1]
        assert f"${{{variable}:-" in file.read_text()
        proxy = launch("-c", file, "--listen", "127.0.0.1:0", env={variable: server.url})
        return proxy.wait_until_listening()

    return start


def test_payments_makes_one_charge_through_a_reset(example, upstream):
    provider = Provider(STRIPE)
    server = upstream(provider.acts(then=reset), provider.acts())
    assert (STRIPE.call(example(STRIPE, server)), provider.effects) == ({"result": "made-1"}, 1)


@pytest.mark.parametrize("sdk", [OPENAI, ANTHROPIC], ids=str)
def test_llm_api_gets_an_answer_at_the_price_of_a_second_bill(example, upstream, sdk):
    provider = Provider(sdk)
    limited = error_reply(sdk, 429, headers={"retry-after-ms": 20})
    server = upstream(provider.acts(then=reset), limited, provider.acts())
    assert sdk.call(example(sdk, server)) == {"result": "made-2"}
    assert [call.headers["x-stainless-retry-count"] for call in server.calls] == ["0"] * 3


@pytest.mark.parametrize(
    "code, headers, stop",
    [
        ("insufficient_quota", {}, "not_retryable"),
        ("rate_limit", {"Retry-After": 3600}, "retry_after_too_long"),
    ],
)
def test_llm_api_hands_a_hopeless_429_to_the_caller_at_once(example, upstream, code, headers, stop):
    server = upstream(error_reply(OPENAI, 429, code, headers))
    assert OPENAI.call(example(OPENAI, server)) == {"status": 429, "cause": code, "stop": stop}
    assert len(server.calls) == 1


def test_llm_api_streams_a_reply_after_a_429(example, upstream):
    def completion(call):
        call.whole().start(200, {"Content-Type": "text/event-stream"})
        for word in ("Hello", ", ", "world"):
            call.send(f"data: {json.dumps({'choices': [{'delta': {'content': word}}]})}\n\n".encode())
        call.send(b"data: [DONE]\n\n")
        call.end()

    streaming = f"""{{
        let text = "";
        for await (const chunk of await openai.chat.completions.create({{ {PROMPT}, stream: true }}))
          text += chunk.choices[0].delta.content;
        return text;
    }}"""
    server = upstream(error_reply(OPENAI, 429, headers={"Retry-After": "0.05"}), completion)
    assert OPENAI.call(example(OPENAI, server), streaming) == {"result": "Hello, world"}
    assert [call.headers["x-stainless-retry-count"] for call in server.calls] == ["0", "0"]


def test_s3_keeps_the_signature_good_for_any_key(example, upstream):
    round_trip = r"""{
        const object = { Bucket: "b", Key: "a b/+%2F..\\é//c;d" };
        await s3.send(new aws.PutObjectCommand({ ...object, Body: "<Error>content</Error>" }));
        return (await s3.send(new aws.GetObjectCommand(object))).Body.transformToString();
    }"""
    server = upstream(Bucket())
    assert S3.call(example(S3, server), round_trip) == {"result": "<Error>content</Error>"}
    assert len(server.calls) == 4


def test_s3_retries_a_copy_that_fails_in_a_200(example, upstream):
    bucket = Bucket()
    bucket.objects["/b/old"] = b"content"
    copy = 's3.send(new aws.CopyObjectCommand({ Bucket: "b", Key: "new", CopySource: "b/old" }))'
    outcome = S3.call(example(S3, upstream(bucket)), f"(await {copy}).CopyObjectResult.ETag")
    assert outcome == {"result": "copy"}
    assert bucket.objects["/b/new"] == b"content"


def test_s3_finishes_a_multipart_upload_through_slow_down_and_an_error_in_a_200(example, upstream):
    uploader = Sdk(
        "S3",
        f"""(await new Upload({{
            client: s3, params: {{ Bucket: "b", Key: "k", Body: Buffer.alloc({11 * MIB}, "abc") }},
        }}).done()).ETag""",
        'import { Upload } from "@aws-sdk/lib-storage";',
    )
    bucket = Bucket()
    server = upstream(bucket)
    assert uploader.call(example(S3, server)) == {"result": "whole"}
    assert bucket.objects == {"/b/k": (b"abc" * 4 * MIB)[: 11 * MIB]}
    assert [call.method for call in server.calls] == ["POST"] * 2 + ["PUT"] * 6 + ["POST"] * 3


@pytest.mark.parametrize("base_path, preserve_host", [("", False), ("/base", True)])
def test_s3_refuses_a_request_whose_host_or_path_has_changed(serve, upstream, base_path, preserve_host):
    proxy = serve({"url": upstream(Bucket()).url + base_path, "preserve_host": preserve_host})
    assert S3.call(proxy)["status"] == (403 if preserve_host else 404)


def github_limit(message, remaining, reset_in, **headers):
    def step(call):
        quota = {"X-RateLimit-Remaining": remaining, "X-RateLimit-Reset": int(time.time()) + reset_in}
        json_reply(403, {"message": message}, {**quota, **headers})(call)

    return step


def test_github_makes_one_issue_through_both_kinds_of_rate_limit(example, upstream):
    provider = Provider(GITHUB)
    primary = github_limit("API rate limit exceeded", 0, 1)
    secondary = github_limit("You have exceeded a secondary rate limit", 4000, 3000, **{"Retry-After": 1})
    server = upstream(primary, secondary, provider.acts())
    assert (GITHUB.call(example(GITHUB, server)), provider.effects) == ({"result": "made-1"}, 1)
    assert 1 <= server.gaps[1]


def test_github_retries_every_page_of_a_list(example, upstream):
    server = upstream()
    first_page = json_reply(200, [1], {"Link": f'<{server.url}/repositories/1/issues?page=2>; rel="next"'})
    server.play(first_page, 502, json_reply(200, [2]))
    lister = Sdk("GitHub", 'octokit.paginate("GET /repos/o/r/issues")')
    assert lister.call(example(GITHUB, server)) == {"result": [1, 2]}
    assert server.targets[1:] == ["/repositories/1/issues?page=2"] * 2


@pytest.mark.parametrize(
    "refusal, status, stop",
    [
        (github_limit("API rate limit exceeded", 0, 3000), 403, "retry_after_too_long"),
        (github_limit("Resource not accessible by integration", 4000, 3000), 403, "not_retryable"),
        (error_reply(GITHUB, 502), 502, "not_idempotent"),
    ],
    ids=["hourly quota", "no rights", "may have run"],
)
def test_github_does_not_resend_a_post_after(example, upstream, refusal, status, stop):
    server = upstream(refusal)
    assert (GITHUB.call(example(GITHUB, server)), len(server.calls)) == ({"status": status, "stop": stop}, 1)
