"""Records what a release's own binary makes of its examples: NAME.json beside each NAME.yaml.

The examples listen on fixed ports, so give this a network of its own:

    unshare -rn sh -c 'ip link set lo up && python3 tests/compatibility/record.py BINARY FOLDER'

Never record a folder again with a later binary: the tests would then compare that binary with itself.
"""
import json
import re
import shlex
import subprocess
import sys
from http.client import HTTPConnection
from pathlib import Path

# A file's own `admin` wins over this one.
ENVIRONMENT = {"API_KEY": "key", "RETRY_PROXY_ADMIN": "127.0.0.1:9901"}
# For the examples that show only part of a file.
STAND_IN_UPSTREAM = "http://127.0.0.1:3000"

KEYED = "--method POST --request-header 'Idempotency-Key: k'"
QUESTIONS = {
    "flaky-service": [
        "--path / --status 503", "--path / --status 404", "--method POST --status 500",
        "--method POST --error 'connection refused'", "--path /healthz --status 503",
        "--path /search/a --error 'connection reset'", "--path /searching --status 502",
        "--method POST --path /search --status 500",
    ],
    "grpc": [
        f"--method POST --path /shop.{call} --status 200 --header 'Content-Type: application/grpc'"
        f" --response-header 'grpc-status: {status}'"
        for call, status in [("Inventory/GetItem", 14), ("Inventory/GetItem", 10), ("Inventory/GetItem", 5),
                             ("Catalog/List", 14), ("Catalog/List", 10), ("Inventory/Watch", 14)]
    ],
    "hold-through-restarts": [
        "--method POST --error 'connection refused'", "--method POST --error 'connection reset'",
        "--path / --status 503", "--path /healthz --error 'connection refused'",
    ],
    "llm-api": [
        "--method POST --status 429", "--method POST --status 529", "--method POST --status 500",
        "--method POST --status 429 --body insufficient_quota",
        "--method POST --status 429 --response-header 'Retry-After: 20'",
        "--method POST --status 429 --response-header 'Retry-After: 61'",
    ],
    "payments": [
        "--method POST --path /v1/charges --status 500", f"{KEYED} --path /v1/charges --status 500",
        f"{KEYED} --path /v1/charges --status 409 --body idempotency_key_in_use",
        f"{KEYED} --path /v1/charges --status 409", f"{KEYED} --path /v1/refunds --error 'connection reset'",
        "--path /v1/charges --status 503",
    ],
    "docs-readme-1": ["--path /reports/1 --status 503", "--path / --status 503"],
    "docs-configuration-1": [f"{KEYED} --path /pay --status 502", "--path /pay --status 502"],
    "docs-configuration-4": ["--status 400 --body 'Try Again'", "--status 409", "--status 429"],
    "docs-deploying-2": ["--path /billing/1 --status 503", "--path /other --status 503"],
    "docs-retries-1": ["--method POST --status 500"],
}


def served_config(binary, example, upstream):
    command = [binary, "run", "-c", example, *(["--upstream", upstream] if upstream else [])]
    with subprocess.Popen(command, env=ENVIRONMENT, stderr=subprocess.PIPE, text=True) as proxy:
        try:
            ports = (port for line in proxy.stderr for port in re.findall(r"admin on \S*:(\d+)", line))
            admin = HTTPConnection("127.0.0.1", int(next(ports)), timeout=10)
            admin.request("GET", "/config")
            return json.load(admin.getresponse())
        finally:
            proxy.kill()


def explained(binary, example, question):
    command = [binary, "explain", "--json", example, *shlex.split(question)]
    answer = json.loads(subprocess.check_output(command, env=ENVIRONMENT))
    # The answer to no question has all the routes already.
    return {key: value for key, value in answer.items() if not question or key != "routes"}


def as_text(value, levels):
    """JSON whose first levels have a line for each member, which keeps a record short enough to read."""
    if levels == 0 or not isinstance(value, dict):
        return json.dumps(value)
    members = ",\n".join(f"{json.dumps(key)}: {as_text(item, levels - 1)}" for key, item in value.items())
    return "{\n  " + members.replace("\n", "\n  ") + "\n}"


def main(binary, folder):
    for example in sorted(Path(folder).glob("*.yaml")):
        upstream = None if re.search(r"^ *upstream:", example.read_text(), re.M) else STAND_IN_UPSTREAM
        questions = ["", *QUESTIONS.get(example.stem, [])]
        record = {
            "environment": ENVIRONMENT,
            "upstream_flag": upstream,
            "config": served_config(binary, example, upstream),
            "explain": {question: explained(binary, example, question) for question in questions},
        }
        example.with_suffix(".json").write_text(as_text(record, 2) + "\n")


if __name__ == "__main__":
    main(*sys.argv[1:])
