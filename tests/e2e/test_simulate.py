"""`simulate`, and the manual's figures that come from it."""
import json
import os
import pty
import subprocess
from pathlib import Path
from xml.etree import ElementTree

import pytest

DOCS = Path(__file__).resolve().parents[2] / "docs"
POLICYBOOK = {
    "constant": (0.018, 0.144155),
    "exponential": (0.400, 0.150830),
    "full_jitter": (0.199, 0.025532),
    "equal_jitter": (0.302, 0.031083),
    "decorrelated_jitter": (0.258, 0.010600),
    "retry_after_aware": (0.996, 0.233501),
}


@pytest.fixture
def simulate(binary, tmp_path):
    def run(*flags, config=None, status=0):
        if config:
            (tmp_path / "config.yaml").write_text(config, encoding="utf-8")
            flags = (tmp_path / "config.yaml", *flags)
        done = subprocess.run([binary, "simulate", *flags], capture_output=True, encoding="utf-8", timeout=60)
        assert done.returncode == status, done.stderr
        return done.stderr if status else done.stdout
    return run


@pytest.fixture
def rows(simulate):
    def by_name(*flags, **options):
        return {row.pop("name"): row for row in json.loads(simulate("--json", *flags, **options))["rows"]}
    return by_name


def test_reproduces_policybook_and_beats_it(rows):
    found = rows()
    assert list(found) == [*POLICYBOOK, "retry_after_spread"]
    for name, figures in POLICYBOOK.items():
        assert (found[name]["success_rate"], round(found[name]["peak_retry_share"], 6)) == figures
    assert found["retry_after_spread"]["success_rate"] >= 0.996
    assert found["retry_after_spread"]["peak_retry_share"] <= 0.007


def test_at_a_flaky_service_hold_loses_no_more_than_backoff_and_sends_less(rows):
    found = rows("--scenario", "flaky-restart")
    assert found["hold"].keys() == rows("--scenario", "restart-5s")["hold"].keys()
    assert found["hold"]["success_rate"] >= found["exponential"]["success_rate"]
    assert 1.2 < found["hold"]["mean_attempts"] < found["exponential"]["mean_attempts"]


@pytest.mark.parametrize("scenario", ["outage-30s", "restart-5s", "flaky-restart"])
def test_a_route_with_a_built_in_policy_scores_the_same(rows, scenario):
    found = rows("--scenario", scenario, config="""
        retry_config:
          {attempts: 8, initial_delay: 100ms, max_delay: 10s, backoff: equal_jitter, retry_after: false}""")
    assert found["default"] == {**found["equal_jitter"], "built_in": False}


def test_routes_bring_their_protections_to_a_restart(rows):
    found = rows("--scenario", "restart-5s", config="""
        retry_config: {attempts: 8, initial_delay: 100ms, max_delay: 10s}
        routes:
          - {name: held, match: {path: /a}, circuit_breaker: {when_open: hold}}
          - {name: rejected, match: {path: /b}, circuit_breaker: {when_open: reject}}
          - {name: throttled, match: {path: /c}, retry_config: {throttle: {ratio: 0.2}}}""")
    assert found["held"] == {**found["hold"], "built_in": False}
    assert found["hold"]["success_rate"] == 1
    assert found["hold"]["mean_attempts"] <= 1.1 and found["hold"]["drain_ms"] <= 1500
    assert (found["rejected"]["mean_attempts"], found["rejected"]["drain_ms"]) == (0.005, None)
    assert 1.2 < found["throttled"]["mean_attempts"] <= 1.3


def test_a_replica_that_hangs_costs_a_third_of_the_requests_only_when_they_take_blind_turns(rows):
    found = rows("--scenario", "sick-replica", config="upstream: http://app")
    assert found["default"] == {**found["least_loaded_eject"], "built_in": False}
    assert found["round_robin"]["success_rate"] < 0.68
    assert found["default"]["success_rate"] > 0.99
    assert found["default"]["p95_ms"] <= 25 < found["round_robin"]["p95_ms"]


def test_in_overload_a_limit_keeps_the_service_at_useful_work(rows):
    found = rows("--scenario", "overload", "--episodes", "4000",
                 config="upstream: {url: 'http://app', concurrency: auto}")
    assert found["default"] == {**found["auto_limit"], "built_in": False}
    assert found["no_limit"]["success_rate"] < 0.1
    assert found["stated_limit"]["success_rate"] > 0.47 and found["auto_limit"]["success_rate"] > 0.47


def test_seed_and_episodes_change_the_run(rows):
    assert rows("--seed", "5000") == rows("--seed", "5000") != rows()
    # The first episode's outage lasts 26.5 s, and its last hint leads straight to its end.
    assert rows("--episodes", "1")["retry_after_aware"]["mean_time_to_success_ms"] == 26538


def test_a_policy_that_never_waits_still_ends(rows):
    config = "retry_config: {attempts: 2000000000, initial_delay: 0s, retry_after: false}"
    assert rows("--episodes", "2", config=config)["default"]["success_rate"] == 0


def test_the_chart_shows_a_route_name_as_text(simulate, tmp_path):
    simulate("--svg", tmp_path / "chart.svg", config=r"""
        routes:
          - {name: "<b>x</b>&\uFFFF", match: {path: /a}, retry_config: {attempts: 1}}
          - {name: "éééééééééééééééééééééééééééé"}""")
    texts = [element.text for element in ElementTree.parse(tmp_path / "chart.svg").iter()]
    assert any(text.startswith("route <b>x</b>&") for text in filter(None, texts))
    assert "route " + "é" * 15 + "…" in texts


@pytest.mark.parametrize("no_color, coloured", [("", True), ("1", False)])
def test_a_terminal_gets_colour_unless_it_declines(binary, no_color, coloured):
    screen, terminal = pty.openpty()
    with open(screen, "rb", buffering=0) as reader, open(terminal, "wb") as writer:
        subprocess.run([binary, "simulate"], stdout=writer, check=True, timeout=60,
                       env={**os.environ, "TERM": "xterm", "NO_COLOR": no_color})
        assert reader.read(4).startswith(b"\x1b[") == coloured


@pytest.mark.parametrize("scenario, page", [
    ("outage-30s", "choosing-a-policy.md"),
    ("restart-5s", "protections.md"),
])
def test_the_manual_shows_what_the_command_prints(simulate, tmp_path, scenario, page):
    text = simulate("--scenario", scenario, "--svg", tmp_path / "chart.svg")
    assert text in (DOCS / page).read_text(encoding="utf-8")
    assert (tmp_path / "chart.svg").read_bytes() == (DOCS / "images" / f"{scenario}.svg").read_bytes()


@pytest.mark.parametrize("scenario, page", [
    ("sick-replica", "in-front-of-your-service.md"),
    ("overload", "in-front-of-your-service.md"),
    ("rate-limit", "quotas.md"),
])
def test_the_manual_shows_what_the_command_prints_with_no_chart(simulate, scenario, page):
    assert simulate("--scenario", scenario) in (DOCS / page).read_text("utf-8")


@pytest.mark.parametrize("flags, status, message", [
    (("--scenario", "meteor"), 2, "restart-5s, flaky-restart, sick-replica, overload or rate-limit"),
    (("--episodes", "0"), 2, "from 1 to"),
    (("--scenario", "restart-5s", "--episodes", "1000001"), 2, "from 1 to 1,000,000"),
    (("/nonexistent/config.yaml",), 2, "/nonexistent/config.yaml"),
    (("--svg", "/nonexistent/chart.svg"), 1, "cannot write /nonexistent/chart.svg"),
])
def test_bad_arguments_are_refused_with_the_cause(simulate, flags, status, message):
    assert message in simulate(*flags, status=status)
