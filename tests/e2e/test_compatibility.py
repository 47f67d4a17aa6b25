"""`explain` on the examples of earlier releases, against what each release's own binary answered.

tests/config/compatibility_test.cpp does the same for /config.
"""
import json
import os
import shlex
from pathlib import Path

import pytest

from support.programs import run

EXAMPLES = sorted((Path(__file__).resolve().parents[1] / "compatibility").glob("*/*.yaml"))
# The examples read these, and were recorded without them.
UNSET = {"LLM_API", "PAYMENTS_API"}

# Every answer that differs from the release's, with the fields as they are now. A changed decision may be
# listed here only if docs/guarantees.md has it under Upgrading.
EXCEPTIONS = {
    # The decision is the same, and has gained a remark on later attempts.
    (
        "format-version-1/payments",
        "--method POST --request-header 'Idempotency-Key: k' --path /v1/charges --status 409",
    ): {
        "reasons": [
            "nothing in retry_on takes it",
            "but a 409 is retried if it comes while an earlier attempt with this key may still be running",
        ]
    },
}


def name_of(example):
    return f"{example.parent.name}/{example.stem}"


def without_new_fields(now, then):
    if isinstance(now, dict) and isinstance(then, dict):
        return {key: without_new_fields(value, then[key]) for key, value in now.items() if key in then}
    if isinstance(now, list) and isinstance(then, list) and len(now) == len(then):
        return list(map(without_new_fields, now, then))
    return now


@pytest.mark.parametrize("example", EXAMPLES, ids=name_of)
def test_explain_answers_as_the_release_did(binary, example):
    record = json.loads(example.with_suffix(".json").read_text())
    env = {name: value for name, value in os.environ.items() if name not in UNSET} | record["environment"]
    for question, answer in record["explain"].items():
        now = json.loads(run(binary, "explain", "--json", example, *shlex.split(question), env=env).stdout)
        expected = answer | EXCEPTIONS.get((name_of(example), question), {})
        assert without_new_fields(now, expected) == expected, question
