"""`check` and `schema`, and files however they were saved and however large they are."""
import json
import os
import resource
import subprocess
from pathlib import Path

import jsonschema
import pytest
import yaml

EXAMPLES = sorted((Path(__file__).resolve().parents[2] / "config" / "examples").glob("*.yaml"))
MIB = 1 << 20


@pytest.fixture
def run_on(binary, tmp_path):
    """Runs a command on a file with the given content."""
    def run(command, content, *flags, **options):
        (tmp_path / "c.yaml").write_bytes(content.encode() if isinstance(content, str) else content)
        return subprocess.run([binary, command, "c.yaml", *flags], cwd=tmp_path, capture_output=True,
                              text=True, timeout=300, **options)
    return run


@pytest.fixture(scope="module")
def validator(binary):
    schema = json.loads(subprocess.check_output([binary, "schema"], timeout=60))
    jsonschema.Draft7Validator.check_schema(schema)
    return jsonschema.Draft7Validator(schema)


@pytest.mark.parametrize("example", EXAMPLES, ids=lambda path: path.stem)
def test_an_example_passes_check_and_the_schema(run_on, validator, example):
    result = run_on("check", example.read_text())
    assert (result.returncode, result.stderr) == (0, "")
    validator.validate(yaml.safe_load(example.read_text()))


def test_nginxs_syntax_is_a_warning_and_the_file_still_passes(run_on):
    result = run_on("check", "upstream:\n  url: http://a\n  headers:\n    X-Real-IP: $remote_addr\n")
    assert (result.returncode, result.stdout) == (0, "c.yaml: ok, 1 route\n")
    assert result.stderr.startswith("c.yaml:4:16: warning: upstream.headers.X-Real-IP: nginx's $remote_addr ")


def test_errors_come_together_on_standard_error_and_exit_2(run_on):
    result = run_on("check", "retry_config:\n  atempts: 3\n  initial_delay: 500\n")
    assert (result.returncode, result.stdout) == (2, "")
    assert 'c.yaml:2:3: retry_config.atempts: unknown key "atempts"; did you mean' in result.stderr
    assert "c.yaml:3:18: retry_config.initial_delay: a duration needs a unit" in result.stderr
    assert "\x1b" not in result.stderr


def test_a_warning_is_shown_and_the_file_passes(run_on):
    result = run_on("check", "routes:\n- name: all\n- name: late\n")
    assert result.returncode == 0
    assert "warning" in result.stderr and '"late" is never reached' in result.stderr


@pytest.mark.parametrize("name, cause", [("missing.yaml", "No such file"), (".", "Is a directory")])
def test_a_file_that_cannot_be_read_exits_2(binary, tmp_path, name, cause):
    result = subprocess.run([binary, "check", name], cwd=tmp_path, capture_output=True, text=True, timeout=60)
    assert result.returncode == 2
    assert cause in result.stderr


def test_a_command_needs_the_flag_and_check_does_not_run_it(run_on, tmp_path):
    text = "retry_config: {on_failure: {fallback: {command: touch ran}}}"
    refused = run_on("check", text)
    assert refused.returncode == 2 and "--allow-commands" in refused.stderr
    assert run_on("check", text, "--allow-commands").returncode == 0
    assert not (tmp_path / "ran").exists()


def test_variables_come_from_the_process(run_on):
    text = "retry_config:\n  attempts: ${TEST_ATTEMPTS}\n"
    assert "TEST_ATTEMPTS is not set" in run_on("check", text).stderr
    explained = run_on("explain", text, "--json", env={**os.environ, "TEST_ATTEMPTS": "7"})
    assert json.loads(explained.stdout)["routes"][0]["attempts"] == 7


def test_a_file_that_is_no_certificate_is_an_error(run_on):
    result = run_on("check", "tls: {cert_file: c.yaml, key_file: c.yaml}")
    assert result.returncode == 2
    assert "c.yaml:1:1: tls: " in result.stderr


@pytest.mark.parametrize("text", [
    "",
    "{x-anything: [1], listen: [8080, ':81', 'unix:/a'], admin: off, workers: AUTO, tls: null}",
    "retry_defaults: {max_attempts: '5', initial_delay_ms: 10, jitter: 'Yes', retry_budget: 1h 30m}",
    "retry_config: {backoff: {type: Linear, initial: 1.5s, increment: {secs: 1, nanos: 0}}}",
    "retry_config: {backoff: {custom: {delays: [0, 2 min]}}, retry_after: {headers: X-Wait}}",
    "retry_config: {backoff: {fixed: null}, attempts: '${UNSET_IN_TESTS:-3}', hedge: false, throttle: true}",
    "retry_config: {retry_on: [ServerError, 409, 5xx, {network: null}, {status: [520-524], grpc: 10}]}",
    "retry_config: {retry_unless: {pattern: x}, on_failure: {fallback: {response: {body: x}}}}",
    "{upstream: ['a:1'], routes: {match: {methods: get}, upstream: {headers: {A: null}}}}",
    "{limits: {header_size: 8 KiB, replay_disk: 0}, log: {access: off}, circuit_breaker: {when_open: HOLD}}",
    "{upstream: {url: 'a:1', rate_limit: 1_200 per min}, fleet: 'redis://a'}",
    "{upstream: {url: 'a:1', rate_limit: {rate: 0.5r/10s, burst: 2}}, fleet: {url: 'rediss://a', tls: {}}}",
])
def test_schema_and_check_accept_the_same_spellings(run_on, validator, text):
    assert run_on("check", text).returncode == 0
    validator.validate(yaml.safe_load(text))


@pytest.mark.parametrize("text", [
    "retry_confg: {}",
    "retry_config: {atempts: 3}",
    "retry_config: {attempts: many}",
    "retry_config: {initial_delay: 500}",
    "retry_config: {max_delay: '500'}",
    "retry_config: {backoff: exponental}",
    "retry_config: {backoff: {linear: {incremnt: 1s}}}",
    "retry_config: {jitter_factor: 2}",
    "retry_config: {retry_on: [netwrk]}",
    "retry_config: {retry_on: [{status: 600}]}",
    "retry_config: {on_failure: {fallback: {comand: x}}}",
    "routes: [{match: {prefix: api}}]",
    "limits: {header_size: 64k}",
    "listen: 65536",
    "upstream: {url: 'a:1', rate_limit: 20}",
])
def test_schema_and_check_refuse_the_same_slips(run_on, validator, text):
    assert run_on("check", text).returncode == 2
    assert not validator.is_valid(yaml.safe_load(text))


@pytest.mark.parametrize("save", [
    pytest.param(lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"), id="notepad"),
    pytest.param(lambda text: text.replace("\n", "\r\n").encode("utf-16"), id="powershell"),
    pytest.param(lambda text: text.encode("utf-16-be"), id="utf-16-without-mark"),
    pytest.param(lambda text: "".join(f"    {line}  \n" for line in text.splitlines()), id="indented"),
    pytest.param(lambda text: json.dumps(yaml.safe_load(text), indent="\t"), id="json"),
    pytest.param(lambda text: yaml.dump(yaml.safe_load(text), default_flow_style=True), id="flow"),
    pytest.param(lambda text: yaml.dump(yaml.safe_load(text), canonical=True), id="canonical"),
    pytest.param(lambda text: yaml.dump(yaml.safe_load(text), default_style="'"), id="all-quoted"),
])
def test_a_file_saved_another_way_is_explained_the_same(run_on, save):
    for example in EXAMPLES:
        clean = run_on("explain", example.read_text(), "--json", check=True)
        other = run_on("explain", save(example.read_text()), "--json")
        assert (other.returncode, other.stderr) == (0, "")
        assert json.loads(other.stdout) == json.loads(clean.stdout)


@pytest.fixture(scope="module")
def caps(binary):
    """Options that stop the program at 2 GiB of memory or two minutes of CPU."""
    # A sanitizer reserves terabytes of address space, so it has to keep the memory cap itself.
    sanitized = any(name in Path(binary).read_bytes() for name in (b"__asan_init", b"__tsan_init"))

    def limit():
        resource.setrlimit(resource.RLIMIT_CPU, (120, 120))
        if not sanitized:
            resource.setrlimit(resource.RLIMIT_AS, (2048 * MIB, 2048 * MIB))
    options = os.environ.get("ASAN_OPTIONS", "") + ":hard_rss_limit_mb=2048:malloc_context_size=2"
    return {"preexec_fn": limit, "env": {**os.environ, "ASAN_OPTIONS": options}}


def of_size(size):
    return "#" * (size - 1) + "\n"


def of_depth(levels):
    return "x-a: " + "[" * (levels - 1) + "]" * (levels - 1)


def of_nodes(count):
    # The map, its keys and the second list are four nodes. The first list and its aliases are 1,000 each.
    thousands, rest = divmod(count - 1004, 1000)
    return f"x-a: &a [{'a,' * 999}]\nx-b: [{'*a,' * thousands}{'b,' * rest}]"


def multiplying_aliases():
    return "x-0: &a0 [a]\n" + "".join(f"x-{i + 1}: &a{i + 1} [*a{i}, *a{i}, *a{i}]\n" for i in range(28))


@pytest.mark.parametrize("make, limit, cause", [
    (of_size, 8 * MIB, "8 MiB"), (of_depth, 32, "32 levels"), (of_nodes, 1_000_000, "1,000,000 nodes")])
def test_a_file_at_its_limit_passes_and_one_just_over_does_not(run_on, caps, make, limit, cause):
    assert run_on("check", make(limit), **caps).returncode == 0
    over = run_on("check", make(limit + 1), **caps)
    assert over.returncode == 2 and cause in over.stderr


@pytest.mark.parametrize("make, cause", [
    pytest.param(lambda: of_depth(4_000_000), "32 levels", id="brackets"),
    pytest.param(lambda: "- " * 4_000_000, "32 levels", id="dashes"),
    pytest.param(lambda: "[" + "a," * 4_000_000 + "]", "1,000,000 nodes", id="items"),
    pytest.param(multiplying_aliases, "1,000,000 nodes", id="aliases"),
    pytest.param(lambda: "routes: &a [*a]", "alias", id="cycle"),
])
def test_a_file_far_over_a_limit_is_refused_within_the_caps(run_on, caps, make, cause):
    result = run_on("check", make(), **caps)
    assert result.returncode == 2 and cause in result.stderr


def test_a_huge_file_is_refused_without_being_read(binary, tmp_path, caps):
    with open(tmp_path / "huge.yaml", "wb") as file:
        file.truncate(16 << 30)
    result = subprocess.run([binary, "check", file.name], capture_output=True, text=True, timeout=60, **caps)
    assert result.returncode == 2 and "8 MiB" in result.stderr


def test_ten_thousand_routes_load_and_a_hidden_one_among_them_is_found(run_on, caps):
    routes = "".join(f"- {{match: {{prefix: /r{i}}}, upstream: 'h{i}:80'}}\n" for i in range(10_000))
    result = run_on("check", f"routes:\n{routes}- match: {{path: /r9000/x}}\n", **caps)
    assert result.returncode == 0
    assert result.stderr.count("never reached") == 1 and '"route-9001"' in result.stderr
