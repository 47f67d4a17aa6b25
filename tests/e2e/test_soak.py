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
    """The run also fails if it never met one of the faults or rules that it should."""
    report = soak(binary, 6000, status=0)
    counts = {name: int(count) for count, name in re.findall(r"^ +(\d+) (.+)$", report, re.M)}
    assert counts["requests"] == 6000 < counts["attempts"]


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
        ("no-request-id", "the request id"),
        ("more-connections", "max_connections was passed"),
        ("more-slots", "concurrency was passed"),
        ("higher-rate", "rate_limit was passed"),
        ("no-fleet", "the fleet's rate was passed"),
        ("short-pause", "sent during a pause"),
        ("longer-hold", "waited past its max_hold"),
        ("longer-slot-wait", "waited past its concurrency.max_wait"),
        ("longer-turn-wait", "waited past its rate_limit.max_wait"),
        ("longer-delay", "waited past its max_delay"),
        ("later-deadline", "waited past its deadline"),
        ("later-fail-over", "waited past its fail_over_after"),
        ("kept-descriptor", "were not given back"),
    ],
)
def test_the_ledger_catches_a_planted_fault(binary, plant, violation):
    # The ledger cannot judge the waits of a request that is slow, as all are in a crowd on a busy machine.
    arguments = ("--plant", plant, "--until", violation, "--clients", 8)
    assert violation in soak(binary, 5000, *arguments, status=1)
