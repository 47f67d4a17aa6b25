"""Each alert in docker/alerts.yaml fires for its own trouble, and is quiet for what only looks like it."""
import re
from pathlib import Path

import pytest
import yaml

from support.programs import run

ALERTS = Path(__file__).resolve().parents[2] / "docker" / "alerts.yaml"
RULES = [rule for group in yaml.safe_load(ALERTS.read_text())["groups"] for rule in group["rules"]]
NAMES = [rule["alert"].removeprefix("RetryProxy") for rule in RULES if "alert" in rule]


def a_minute(count):
    return f"0+{count}x90"


def endpoint(name, failures=0, seconds=0.01, healthy="1x90", ejected="0x90", attempts=100):
    """The series of an endpoint that gets so many attempts a minute."""
    own = f'upstream="app",endpoint="{name}"'
    return {
        f'endpoint_attempts_total{{{own},outcome="success"}}': a_minute(attempts - failures),
        f'endpoint_attempts_total{{{own},outcome="server_error"}}': a_minute(failures),
        f"endpoint_failures_total{{{own}}}": a_minute(failures),
        f"endpoint_reply_seconds_count{{{own}}}": a_minute(attempts),
        f"endpoint_reply_seconds_sum{{{own}}}": a_minute(attempts * seconds),
        f'endpoint_state{{{own},state="healthy"}}': healthy,
        f'endpoint_state{{{own},state="ejected"}}': ejected,
        **({f"endpoint_failing_timestamp_seconds{{{own}}}": "1x90"} if failures == attempts else {}),
    }


def abandoned(name, count, answered=0):
    cancelled = f'endpoint_attempts_total{{upstream="app",endpoint="{name}",outcome="cancelled"}}'
    return endpoint(name, attempts=answered) | {cancelled: a_minute(count)}


def clients(left, answered):
    return {'requests_total{route="a",code="499"}': left, 'requests_total{route="a",code="200"}': answered}


def grpc_calls(status, count):
    return {'grpc_calls_total{route="a",status="OK"}': a_minute(100 - count),
            f'grpc_calls_total{{route="a",status="{status}"}}': a_minute(count)}


def quota(spent, queued):
    return {'rate_limit_spent_quotas{route="a"}': spent, 'rate_limit_queued{route="a"}': queued}


def reloads(successes):
    return {'config_reloads_total{result="failure"}': "0x60 1x30",
            'config_reloads_total{result="success"}': successes}


OUT = {"healthy": "0x90", "ejected": "1x90"}
# Each case is judged after 70 minutes, on a route with 100 requests a minute.
FIRING = [
    ("GivingUp", {'gave_up_total{route="a",reason="attempts"}': a_minute(10)}),
    # The only endpoint has hung for seven minutes.
    ("ClientsLeaving", clients("0x63 100+100x26", "0+100x63 6300x26")),
    ("ClientsLeaving EndpointSilent", clients(a_minute(100), "0x90") | abandoned("a", 100)),
    ("EndpointSilent", endpoint("a") | abandoned("b", 3)),
    ("ManyRetries", {'retries_total{route="a",reason="network"}': a_minute(30)}),
    ("CircuitOpen", {'circuit_state{route="a"}': "0x65 1 2 1 2 1"}),
    ("CircuitFlapping", {'circuit_openings_total{route="a"}': a_minute(1)}),
    ("GrpcFailing", grpc_calls("UNAVAILABLE", 10)),
    ("Refusing", {'gave_up_total{route="a",reason="overloaded"}': a_minute(2)}),
    ("Refusing", {'gave_up_total{route="a",reason="rate_limited"}': a_minute(2)}),
    ("QuotaSpent", quota("1 1 1 0 " * 20 + "1", "9 9 9 0 " * 20 + "9")),
    ("Queueing", {'wait_seconds_total{route="a",cause="quota"}': a_minute(100)}),
    ("FaultLeftOn", {'fault_share{route="a"}': "0.1x90"}),
    ("Backlog", {'waiting_requests{route="a"}': "2000x90"}),
    ("FleetStoreLost", {"fleet_connected": "1x60 0x30"}),
    ("ReloadFailed", reloads("0x90")),
    ("DroppingLogLines", {"log_dropped_lines_total": a_minute(5)}),
    ("DroppingSpans", {'spans_dropped_total{reason="queue_full"}': a_minute(5)}),
    ("EndpointFailing", endpoint("a") | endpoint("b", failures=100, seconds=0.001)),
    ("EndpointSlow", endpoint("a") | endpoint("b", seconds=0.5)),
    ("EndpointOut", endpoint("a") | endpoint("b", **OUT)),
    ("AllEndpointsOut EndpointOut", endpoint("a", **OUT) | endpoint("b", **OUT)),
    ("AllEndpointsOut EndpointFailing", endpoint("a", failures=100)),
]
QUIET = [
    ("GivingUp", {'gave_up_total{route="a",reason="not_retryable"}': a_minute(50)}),
    ("ClientsLeaving", clients(a_minute(30), a_minute(70))),
    ("ClientsLeaving", clients(a_minute(1), "0x90")),
    ("EndpointSilent", abandoned("a", 30, answered=70)),
    ("ManyRetries", {'retries_total{route="a",reason="network"}': a_minute(10)}),
    ("CircuitOpen", {'circuit_state{route="a"}': "0x68 1 1"}),
    ("CircuitFlapping", {'circuit_openings_total{route="a"}': "0x60 1 2x30"}),
    ("GrpcFailing", grpc_calls("NOT_FOUND", 50)),
    ("Refusing", {'gave_up_total{route="a",reason="overloaded"}': "0x67 50x30"}),
    ("QuotaSpent", quota("1x90", "0x90")),
    ("QuotaSpent", quota("0x90", "5x90")),
    ("Queueing", {'wait_seconds_total{route="a",cause="backoff"}': a_minute(100),
                  'wait_seconds_total{route="a",cause="queue"}': a_minute(10)}),
    ("FaultLeftOn", {'fault_share{route="a"}': "_x40 0.1x50"}),
    ("Backlog", {'waiting_requests{route="a"}': "0x68 2000x20"}),
    ("FleetStoreLost", {"fleet_connected": "1x68 0 0"}),
    ("ReloadFailed", reloads("0x62 1x28")),
    ("DroppingLogLines", {"log_dropped_lines_total": "0x65 100x25"}),
    ("DroppingSpans", {'spans_dropped_total{reason="queue_full"}': "0x65 100x25"}),
    ("EndpointFailing", endpoint("a", failures=10)),
    ("EndpointSlow", endpoint("a", seconds=2) | endpoint("b", seconds=3)),
    ("EndpointSlow", endpoint("a", seconds=0.001) | endpoint("b", seconds=0.02)),
    ("EndpointOut", endpoint("a") | endpoint("b", healthy="1x67 0x22", ejected="0x67 1x22")),
    # Its last attempt failed long ago, and none has come since.
    ("AllEndpointsOut", endpoint("a", attempts=0)),
]


def check_firing(folder, series, names):
    series = {'requests_total{route="a",code="200"}': a_minute(100), **series}
    case = {
        "interval": "1m",
        "input_series": [{"series": f"retry_proxy_{name}", "values": series[name]} for name in series],
        "promql_expr_test": [{
            "expr": 'group by (alertname) (ALERTS{alertstate="firing"})', "eval_time": "70m",
            "exp_samples": [{"labels": f'{{alertname="RetryProxy{name}"}}', "value": 1} for name in names]}]}
    (folder / "case.yaml").write_text(yaml.safe_dump({"rule_files": [str(ALERTS)], "tests": [case]}))
    assert "SUCCESS" in run("promtool", "test", "rules", folder / "case.yaml").stdout


@pytest.mark.parametrize("names, series", FIRING, ids=[names for names, _ in FIRING])
def test_an_alert_fires_for_its_trouble_alone(tmp_path, names, series):
    check_firing(tmp_path, series, names.split())


@pytest.mark.parametrize("series", [series for _, series in QUIET], ids=[name for name, _ in QUIET])
def test_no_alert_fires_for_a_near_miss(tmp_path, series):
    check_firing(tmp_path, series, [])


def test_a_peer_that_fails_at_once_does_not_make_the_others_slow(tmp_path):
    series = endpoint("a", seconds=0.5) | endpoint("b", failures=100, seconds=0.001)
    check_firing(tmp_path, series, ["EndpointFailing"])


def test_every_alert_has_both_cases_and_a_row_in_the_manual():
    assert {names.split()[0] for names, _ in FIRING} == {name for name, _ in QUIET} == set(NAMES)
    manual = (ALERTS.parents[1] / "docs" / "metrics.md").read_text()
    assert set(re.findall(r"^\| `RetryProxy(\w+)`", manual, re.M)) == set(NAMES)
