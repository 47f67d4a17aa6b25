"""A short fault run, and proof that its ledger can fail."""
import re
import sys
from pathlib import Path

import pytest

from support.programs import run

SOAK = Path(__file__).parents[1] / "soak" / "soak.py"


def soak(binary, requests, *arguments, status):
    return run(
        sys.executable,
        SOAK,
        "--binary",
        binary,
        "--requests",
        requests,
        "--seed",
        1,
        *arguments,
        status=status,
        timeout=600
    ).stdout


def test_a_short_fault_run_shows_no_violation(binary):
    report = soak(binary, 6000, status=0)
    counts = {name: int(count) for count, name in re.findall(r"^ +(\d+) (.+)$", report, re.M)}
    assert counts["requests"] == 6000 < counts["attempts"]
    assert counts.keys() >= {
        "failures passed on",
        "answered by the proxy",
        "broken off",
        "clients that left",
        "waits checked",
        "fail-overs checked",
        "chain headers checked",
        "streams checked",
        "tunnels",
        "reloads",
        "restarts",
    }


@pytest.mark.parametrize(
    "plant, violation",
    [
        ("double-send", "processed twice"),
        ("truncation", "that no upstream sent"),
        ("short-wait", "a wait was cut short"),
        ("extra-attempts", "too many attempts"),
        ("two-origins", "reached a second origin"),
        ("leak", "a credential reached spare"),
        ("no-chain", "had the baggage"),
        ("early-commit", "an error event passed for a success"),
        ("no-fail-over", "a wait was cut short"),
    ],
)
def test_the_ledger_catches_a_planted_fault(binary, plant, violation):
    # The ledger cannot judge the waits of a request that is slow, as all are in a crowd on a busy machine.
    arguments = ("--plant", plant, "--until", violation, "--clients", 8)
    assert violation in soak(binary, 5000, *arguments, status=1)
