"""Every key, flag, metric and link that the manual names exists, and its YAML loads."""
import json
import re

import jsonschema
import pytest

from support import manual
from support.manual import PAGES, ROOT
from support.programs import run

PROGRAM = ("proxy/**/*.?pp", "policies/**/*.?pp", "config/**/*.?pp")
# These pages also name the code, its tools and the peers' settings.
FOR_DEVELOPERS = ("architecture.md", "developing.md", "performance.md")
TOOLS = ("dev", "CMake*", "cmake/*", "docker/*", "tests/bench/**/*.py", "tests/soak/*.py", "tests/fuzz/*.cpp")
# What looks like a key but is somebody else's name, by its owner.
FOREIGN = {
    "the SDKs": {"stripe", "openai", "octokit", "fetch", "retry: { enabled: false }", "insufficient_quota",
                 "error.code", "error.message", "error.error.error.code", "error.status"},
    "nginx": {"proxy_pass", "keepalive_requests", "limit_req"},
    "Prometheus": {"rule_files", "sample_limit"},
    "protocols": {"h2c", "sampled", "random"},
    "Docker, Kubernetes and Linux": {"app", "restart", "spill", "restricted", "cat", "myhostname"},
}

every_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)


@pytest.fixture(scope="module")
def schema(binary):
    return manual.Schema(json.loads(run(binary, "schema").stdout))


@pytest.fixture(scope="module")
def other_names():
    """The words and fields that the program reads or writes, its metrics, and other programs' names."""
    literals = set(re.findall(r'"([a-z][\w.]*)"', manual.source_text(*PROGRAM)))
    # test_prometheus.py holds this table to what is exported.
    metrics = re.findall(r"^\| `retry_proxy_(\w+)`", (ROOT / "docs" / "metrics.md").read_text(), re.M)
    return literals.union(metrics, (f"retry_proxy_{name}" for name in metrics), *FOREIGN.values())


@pytest.fixture(scope="module")
def flags_of(binary):
    usage = run(binary, "--help").stdout
    helps = {command: run(binary, command, "--help").stdout
             for command in re.findall(r"^  ([a-z]+) ", usage, re.M)}
    return {command: set(re.findall(r"--[\w-]+", text)) for command, text in {"": usage, **helps}.items()}


@every_page
def test_every_key_that_a_page_names_exists(page, schema, other_names):
    if page.name in FOR_DEVELOPERS:
        other_names = other_names.union(re.findall(r"\w+", manual.source_text(*PROGRAM, *TOOLS)))
    assert manual.unknown_keys(page.read_text(), schema, other_names) == []


@pytest.mark.parametrize("right, wrong", [
    ("limits.connections", "limits.max_connections"),
    ("limits.connections", "limts.connections"),
    ("routes[].match.prefix", "routes[].match.prefx"),
    ("max_queued", "max_queud"),
    ("jitter", "jiter"),
    ("when_open: hold", "when_opened: hold"),
    ("when_open: hold", "when_open: wait"),
    ("upstream.caller: {header: X-Model}", "upstream.caller: {name: X-Model}"),
    ("timeouts: {total: …}", "timeouts: {overall: …}"),
    ("{rate: 50/min, burst: 10}", "{rate: 50/min, bucket: 10}"),
    ("attempts[].wait_ms", "attempts[].waiting_ms"),
    ("retry_proxy_gave_up_total", "retry_proxy_given_up_total"),
    ("gave_up_total", "given_up_total"),
])
def test_a_wrong_name_is_found(schema, other_names, right, wrong):
    assert manual.unknown_keys(f"Set `{right}`.\n\n| `{wrong}` | |\n", schema, other_names) == [wrong]


def test_every_foreign_name_is_still_in_the_manual():
    used = {span for page in PAGES for span in manual.spans(page.read_text())}
    assert set().union(*FOREIGN.values()) - used == set()


@pytest.mark.parametrize("text", [
    pytest.param(text, id=f"{page.stem}-{number}")
    for page in PAGES for number, text in enumerate(manual.configurations(page.read_text()), 1)])
def test_a_yaml_block_fits_the_schema_and_loads_without_a_warning(binary, schema, identity, tmp_path, text):
    jsonschema.Draft7Validator(schema.document).validate(manual.load(text))
    text = re.sub(r"\w+\.pem", str(identity.settings["cert_file"]), text)
    text = re.sub(r"\w+\.key\b", str(identity.settings["key_file"]), text)
    (tmp_path / "config.yaml").write_text(re.sub(r"\$\{\w+\}", "secret", text))
    warnings = run(binary, "check", tmp_path / "config.yaml").stderr.splitlines()
    assert [warning for warning in warnings if "fault: on purpose" not in warning] == []


def test_only_a_block_that_names_another_programs_file_is_left_out():
    ours = ["limts: {}\n", "# config.yaml\nlimts: {}\n", "# A comment.\nlimts: {}\n"]
    page = "".join(f"```yaml\n{block}```\n" for block in [*ours, "# prometheus.yml\nrule_files: []\n"])
    assert manual.configurations(page) == ours


@every_page
def test_every_command_and_flag_exists(page, flags_of):
    text = page.read_text()
    assert manual.unknown_flags(text, flags_of) == []
    if page.name not in FOR_DEVELOPERS:
        alone = {span.split()[0] for span in manual.spans(text) if re.match(r"--\w", span)}
        assert alone - set().union(*flags_of.values()) <= {"--build-arg"}


def test_a_wrong_command_or_flag_is_found(flags_of):
    page = ("`retry-proxy verify`, `retry-proxy --port 1` and `retry-proxy pause --route a -- ls --all`\n"
            "```sh\nbuild/retry-proxy check c.yaml \\\n  --json  # not --strict\n```\n")
    assert manual.unknown_flags(page, flags_of) == ["verify", "--port", "check --json"]


@every_page
def test_every_link_leads_to_a_file_and_a_heading(page):
    assert manual.broken_links(page.read_text(), page) == []


def test_a_broken_link_is_found():
    links = ["docs/absent.md", "docs/quotas.md#absent", "#absent"]
    page = " ".join(f"[a]({link})" for link in [*links, "docs/quotas.md#fleet", "#limits"])
    assert manual.broken_links(page, ROOT / "README.md") == links


@every_page
def test_every_table_is_whole(page):
    assert manual.broken_tables(page.read_text()) == []


def test_a_broken_table_is_found():
    tables = ["| whole | a |\n|---|---|\n| `a \\| b` | |\n", "| no rows |\n|---|\n",
              "| no head |\n| a |\n| b |\n", "| ragged |\n|---|\n| a | b |\n"]
    assert manual.broken_tables("\n".join(tables)) == ["| no rows |", "| no head |", "| ragged |"]


def test_the_readme_links_every_page():
    linked = set(re.findall(r"\(docs/([\w-]+\.md)", (ROOT / "README.md").read_text()))
    assert linked == {page.name for page in PAGES[1:]}
