"""`simulate` on a whole file: its flags, its findings and its advice."""
import json
import re
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import yaml

from support.upstream import reply

ROOT = Path(__file__).resolve().parents[2]
SCENARIOS = ["outage-30s", "restart-5s", "flaky-restart", "sick-replica", "overload", "rate-limit"]
FEW = ("--episodes", "100")
APP = {"upstream": "http://app"}
PROTECTED = {
    "upstream": {"url": "http://app", "concurrency": "auto"},
    "circuit_breaker": {"when_open": "hold"},
}
POLICIES = {
    "bare": {},
    "timid": {
        **APP,
        "retry_config": {"attempts": 2, "retry_budget": "1s", "retry_after": False, "backoff": "linear"},
        "timeouts": {"attempt": "100ms", "total": "2s"},
    },
    "picky": {
        **APP,
        "retry_config": {
            "retry_on": ["network", {"status": 409, "pattern": "^busy: $${n}", "header": {"X-Why": "lock"}}],
            "max_delay": "1s",
            "retry_after": {"over_max": "give_up"},
            "hedge": {"after": "5ms"},
        },
    },
    "guarded": {
        "upstream": {
            "url": ["http://a", "http://b"], "balance": "round_robin", "eject": False, "concurrency": 500,
        },
        "retry_config": {"throttle": {"ratio": 0.01, "min_per_second": 0}},
        "circuit_breaker": {"timeout": "1m", "failure_threshold": 2},
    },
    "inherited": {
        **APP,
        "retry_config": {"throttle": {"ratio": 0.01}},
        "circuit_breaker": {"half_open_requests": 3, "failure_threshold": 2},
        "routes": [{"name": "eager", "match": {"path": "/"}, "circuit_breaker": False,
                    "retry_config": {"throttle": False, "attempts": 9, "initial_delay": "1ms"}}],
    },
    "switched off": {
        "upstream": {"url": "http://app", "concurrency": {"limit": 1, "max_queued": 0}},
        "circuit_breaker": {"when_open": "hold", "max_hold": "1s", "max_held": 1, "timeout": "9s"},
        "routes": [
            {"name": "off", "circuit_breaker": False, "upstream": {"concurrency": False},
             "match": {"path": "/"}},
        ],
    },
}
SCALES = [
    ("--load", "2/s", "--reply-time", "2s", "--outage", "50s"),
    ("--load", "600/min", "--reply-time", "300ms", "--outage", "2s"),
    ("--load", "25/s", "--reply-time", "70ms", "--outage", "400ms"),
]


@pytest.fixture
def simulate(binary, tmp_path):
    def run(config, *flags, status=0):
        file = tmp_path / "config.yaml"
        file.write_text(json.dumps(config))
        command = [binary, "simulate", file, *flags]
        done = subprocess.run(command, capture_output=True, encoding="utf-8", timeout=300)
        assert done.returncode == status, done.stderr
        return done.stderr if status else done.stdout
    return run


@pytest.fixture
def rehearse(simulate):
    return lambda config, *flags: json.loads(simulate(config, "--scenario", "all", "--json", *flags))


@pytest.fixture
def review(rehearse):
    def only(config, *flags):
        (policy,) = rehearse(config, *flags)["policies"]
        return policy
    return only


def figures(policy):
    return {found["scenario"]: found["figures"] for found in policy["findings"] if found["figures"]}


def merged(old, new):
    if not isinstance(old, dict) or not isinstance(new, dict):
        return new
    return {**old, **{key: merged(old.get(key), value) for key, value in new.items()}}


def pasted(config, name, text):
    """Follows the instructions that come with the advice."""
    def into(route):
        if isinstance(route.get("upstream"), (str, list)):
            route = {**route, "upstream": {"url": route["upstream"]}}
        return merged(route, yaml.safe_load(text))

    if name == "default":
        return into(config)
    routes = [into(route) if route["name"] == name else route for route in config["routes"]]
    return {**config, "routes": routes}


def keys_of(text):
    return [(block, key) for block, value in yaml.safe_load(text).items()
            for key in (value if isinstance(value, dict) else [None])]


def check_worth(changes):
    """No key is advised twice, and each change saves some requests or sheds load without slowing them."""
    keys = [key for change in changes for key in keys_of(change["yaml"]) if key != ("upstream", "url")]
    assert len(keys) == len(set(keys))
    for change in changes:
        steps = [(effect["before"], effect["after"]) for effect in change["effects"]]
        if any(before["cut_short"] or before["lost"] - after["lost"] > 1 for before, after in steps):
            continue
        assert any(before["multiplies_load"] and after["mean_attempts"] < before["mean_attempts"]
                   for before, after in steps)
        assert all(after["p95_ms"] <= 2 * before["p95_ms"] + 1000 for before, after in steps)


def example(name):
    return yaml.safe_load((ROOT / "config" / "examples" / f"{name}.yaml").read_text())


def check_advice(rehearse, config, flags, every_step=False):
    """Returns how many changes were advised."""
    count = 0
    for policy in rehearse(config, *flags)["policies"]:
        name, changes = policy["routes"][0], policy["changes"]
        count += len(changes)
        check_worth(changes)
        assert not any(word in policy["yaml"] for word in ("idempoten", "retry_unless", "false", "off"))
        before, stepwise = figures(policy), config
        for change in changes:
            effects = change["effects"]
            assert {effect["scenario"]: effect["before"] for effect in effects} == before
            assert any(effect["helps"] for effect in effects)
            for effect in effects:
                if not effect["before"]["cut_short"] and not effect["after"]["cut_short"]:
                    assert effect["worse"] or effect["after"]["lost"] <= 1.01 * effect["before"]["lost"]
                    assert effect["worse"] or (
                        effect["after"]["multiplies_load"] <= effect["before"]["multiplies_load"])
            before = {effect["scenario"]: effect["after"] for effect in effects}
            stepwise = pasted(stepwise, name, change["yaml"])
            if every_step:
                assert figures(rehearse(stepwise, *flags, "--route", name)["policies"][0]) == before
        if changes:
            whole = pasted(config, name, policy["yaml"])
            assert figures(rehearse(whole, *flags, "--route", name)["policies"][0]) == before
    return count


@pytest.mark.parametrize("name, flags", zip(POLICIES, SCALES * 2), ids=list(POLICIES))
def test_each_change_loads_and_gives_the_promised_figures(rehearse, name, flags):
    assert check_advice(rehearse, POLICIES[name], flags, every_step=True) > 0


@pytest.mark.parametrize("path", sorted((ROOT / "config" / "examples").iterdir()), ids=lambda path: path.stem)
def test_the_advice_for_the_examples_gives_the_promised_figures(rehearse, path):
    assert check_advice(rehearse, yaml.safe_load(path.read_text()), ("--episodes", "500")) > 0


def test_a_file_alone_is_rehearsed_as_the_manual_shows(simulate):
    text = simulate({"upstream": ["http://a", "http://b", "http://c"]})
    assert text in (ROOT / "docs" / "simulate.md").read_text(encoding="utf-8")


def test_the_flags_of_scripts_keep_the_first_scenario(simulate, tmp_path):
    table = simulate(APP, "--scenario", "outage-30s")
    assert simulate(APP, "--svg", tmp_path / "chart.svg") == simulate(APP, "--episodes", "1000") == table
    assert simulate(APP, "--json") == simulate(APP, "--json", "--scenario", "outage-30s")


def test_a_plain_route_fares_in_the_rehearsal_as_in_each_table(simulate, review):
    for scenario, found in figures(review(APP, *FEW)).items():
        row = json.loads(simulate(APP, "--scenario", scenario, "--json", *FEW))["rows"][-1]
        assert (100 - found["lost"]) / 100 == row["success_rate"]
        assert found["mean_attempts"] == row["mean_attempts"]
        assert sum(found["stops"].values()) == found["lost"]


def test_the_stories_tell_the_numbers_that_are_played(rehearse):
    played = rehearse(APP, "--load", "1200/min", "--reply-time", "400ms", "--outage", "15s")
    expected = [
        (1000, "down for up to 15s"),
        (300, "during a 15s restart", "100 at a time, in 400ms each"),
        (480, "over 24s", "the first 15s", "200 at a time, in 400ms each"),
        (400, "over 20s", "about 400ms"),
        (250, "at 20 a second", "4 workers take about 400ms"),
        (1000, "allows 20 in each second", "about 400ms"),
    ]
    for scenario, (episodes, *phrases) in zip(played["scenarios"], expected, strict=True):
        assert scenario["episodes"] == episodes
        assert all(phrase in scenario["story"] for phrase in phrases), scenario["story"]
    # The default policy tries for 3 s, so it saves the requests of the last 3 s in 15.
    assert figures(played["policies"][0])["restart-5s"]["stops"] == {"attempts": 240}


@pytest.mark.parametrize("scenario, off, on", [
    ("restart-5s", "constant", "hold"),
    ("flaky-restart", "constant", "hold"),
    ("sick-replica", "round_robin", "least_loaded_eject"),
    ("overload", "no_limit", "stated_limit"),
    ("rate-limit", "no_limit", "stated_rate"),
])
def test_the_built_in_protections_are_sized_with_the_scenario(simulate, scenario, off, on):
    flags = ("--scenario", scenario, "--json", "--load", "60/s", "--reply-time", "400ms")
    table = json.loads(simulate(APP, *flags))
    success = {row["name"]: row["success_rate"] for row in table["rows"]}
    assert success[off] < success[on]
    assert success[on] == pytest.approx(0.5 if scenario == "overload" else 1, abs=0.05)


def test_losses_past_the_capacity_are_no_fault_and_a_sound_policy_is_left_alone(simulate, review):
    config = {**PROTECTED, "retry_config": {"attempts": 8}}
    policy = review(config)
    assert figures(policy)["overload"]["lost"] > 450
    assert not any(found["loses_requests"] or found["multiplies_load"] for found in figures(policy).values())
    assert (policy["changes"], policy["yaml"]) == ([], "")
    assert "All is well" in simulate(config)


def test_the_advised_attempts_are_the_fewest_that_do(review):
    attempts = yaml.safe_load(review(PROTECTED)["yaml"])["retry_config"]["attempts"]
    fewer = review({**PROTECTED, "retry_config": {"attempts": attempts - 1}})
    assert any(found["loses_requests"] for found in figures(fewer).values())


def test_a_route_of_posts_is_told_of_keys_and_never_to_resend_without_them(review):
    route = {"name": "pay", "match": {"methods": ["POST"]}, **APP}
    policy = review({"routes": [route]}, *FEW)
    assert figures(policy)["restart-5s"]["stops"] == {"not_idempotent": 100}
    flaky = policy["findings"][SCENARIOS.index("flaky-restart")]
    assert flaky["lost_with_keys"] < flaky["unavoidable"] == 20
    assert "idempotent" not in policy["yaml"]


def test_retry_unless_is_respected_and_it_says_that_nothing_helps(simulate):
    text = simulate({**APP, "retry_config": {"retry_unless": [{"status": 503}]}}, "--scenario", "all", *FEW)
    assert "(not_retryable). No setting was found that helps." in " ".join(text.split())


def test_a_change_that_costs_another_scenario_says_so(simulate):
    retry = {"attempts": 2, "hedge": {"after": "5ms"}, "max_delay": "1s"}
    config = {**APP, "retry_config": retry, "timeouts": {"attempt": "10ms", "total": "2s"}}
    assert "restart-5s        MORE LOAD: " in simulate(config)


def test_fewer_attempts_are_not_bought_with_much_slower_requests(review):
    policy = review(example("grpc"), "--route", "catalog")
    assert "initial_delay" not in policy["yaml"]
    last = {effect["scenario"]: effect["after"] for effect in policy["changes"][-1]["effects"]}
    assert last["flaky-restart"]["p95_ms"] < 1000 and not last["outage-30s"]["multiplies_load"]


def test_a_setting_that_a_later_one_makes_needless_is_taken_back(review):
    policy = review({**APP, "retry_config": {"attempts": 100, "initial_delay": "1ms", "max_delay": "1ms"}})
    assert yaml.safe_load(policy["yaml"])["retry_config"] == {"max_delay": "5s"}


def test_each_finding_of_trouble_points_to_its_change(simulate):
    assert "Loses 5 of 1,000: they ran out of attempts. See change 1." in simulate(example("github"))


def test_a_loss_or_two_is_reported_and_is_not_worth_a_change(review):
    policy = review(example("llm-api"))
    assert [change["yaml"] for change in policy["changes"]] == ["upstream:\n  concurrency: auto\n"]
    summary = policy["findings"][SCENARIOS.index("flaky-restart")]["summary"]
    assert summary == "Nearly fine. It loses 1 of 1,000: it ran out of attempts."


def test_an_effect_names_only_the_figures_that_move(simulate):
    config = {**PROTECTED, "retry_config": {"attempts": 8, "max_delay": "2s"}}
    assert re.search(r"\n  outage-30s +attempts [\d.]+ → [\d.]+\n", simulate(config))


@pytest.mark.parametrize("key, config", [
    ("timeouts.total", {"timeouts": {"total": "2s"}}),
    ("retry_budget", {"retry_config": {"retry_budget": "2s"}}),
    ("max_hold", {"circuit_breaker": {"when_open": "hold", "max_hold": "2s"}}),
])
def test_a_deadline_is_raised_once_and_with_its_cost(simulate, key, config):
    text = " ".join(simulate({**APP, **config}, "--scenario", "all", *FEW).split())
    (value,) = re.findall(rf" {key.split('.')[-1]}: (\w+)", text)
    assert f"cost It raises {key} from 2s to {value}" in text and "your clients' deadline" in text


HOLDING = {"when_open": "hold", "failure_threshold": 3, "max_hold": "45s"}


@pytest.mark.parametrize("top, own, advised", [
    (HOLDING, False, True),
    ({"failure_threshold": 3}, False, {"when_open": "hold"}),
    ({"timeout": "30s"}, False, {"timeout": "250ms", "when_open": "hold"}),
    (False, True, {"when_open": "hold"}),
    (False, {"timeout": "30s"}, {"timeout": "250ms", "when_open": "hold"}),
])
def test_advice_names_only_the_keys_that_must_be_written(review, top, own, advised):
    route = {"name": "only", **APP, "circuit_breaker": own, "retry_config": {"attempts": 6}}
    config = {"circuit_breaker": top, "routes": [route]}
    flags = (*FEW, "--outage", "20s")
    policy = review(config, *flags)
    assert yaml.safe_load(policy["yaml"])["circuit_breaker"] == advised
    assert any("circuit_breaker: false" in change["costs"] for change in policy["changes"]) == (not own)
    promised = {effect["scenario"]: effect["after"] for effect in policy["changes"][-1]["effects"]}
    assert figures(review(pasted(config, "only", policy["yaml"]), *flags)) == promised


@pytest.mark.parametrize("name", ["hold-through-restarts", "flaky-service"])
def test_a_route_that_fails_at_once_is_not_told_to_retry_or_hold(review, name):
    policy = review(example(name), "--route", "health")
    assert policy["yaml"] == "upstream:\n  concurrency: auto\n"
    assert policy["findings"][0]["summary"] == "Loses 1,000 of 1,000, by choice."
    assert [scenario for scenario, found in figures(policy).items() if not found["by_choice"]] == ["overload"]
    # Only the route in flaky-service.yaml would inherit a hold that is added at the top level.
    assert any("circuit_breaker: false" in note for note in policy["notes"]) == (name == "flaky-service")


def test_grpc_calls_are_resent_only_on_idempotent_routes(rehearse):
    stops = {route: figures(policy)["restart-5s"]["stops"]
             for policy in rehearse(example("grpc"), *FEW)["policies"] for route in policy["routes"]}
    assert stops["default"] == stops["watch"] == {"not_idempotent": 100}
    assert list(stops["catalog"]) == list(stops["get-item"]) == ["attempts"]


def test_matchers_see_the_status_of_a_grpc_call(review):
    def restart(status):
        retry = {"idempotent": True, "retry_on": [{"grpc": status}]}
        return figures(review({**APP, "retry_config": retry}, *FEW))["restart-5s"]["stops"]

    assert (restart("unavailable"), restart("aborted")) == ({"attempts": 40}, {"not_retryable": 100})


def test_only_routes_that_the_file_shows_to_carry_grpc_are_played_so(rehearse):
    def at(host, **keys):
        return {"upstream": {"url": f"http://{host}", "http2": True, **keys}}

    routes = {
        "by-path": {"match": {"prefix": "/shop.Catalog"}, **at("a")},
        "by-sibling": {"match": {"host": "a"}, **at("a")},
        "by-check": {"match": {"host": "b"}, **at("b", health_check={"grpc": True})},
        "by-type": {"match": {"headers": {"content-type": "application/grpc"}}, **at("c")},
        "page": {"match": {"path": "/index.html"}, **at("a")},
        "reads": {"match": {"methods": ["GET"]}, **at("a")},
        "http1": {"match": {"prefix": "/shop.Orders"}, **APP},
        "h2c": at("d"),
    }
    config = {"routes": [{"name": name, **route} for name, route in routes.items()]}
    played = {route for policy in rehearse(config, "--episodes", "5")["policies"]
              for route in policy["routes"] if "gRPC" in " ".join(policy["notes"])}
    assert played == {name for name in routes if name.startswith("by-")}


def test_routes_that_come_out_the_same_share_a_report_and_keep_their_notes(simulate):
    text = simulate(example("grpc"), "--scenario", "all", *FEW)
    assert re.findall(r"^routes? (.*?): Trouble in", text, re.M) == ["get-item, catalog", "watch, default"]
    assert "All together" not in text
    faulty = {"name": "faulty", "match": {"path": "/"}, "fault": {"share": 1, "status": 500}}
    text = simulate({**APP, "routes": [faulty]}, "--scenario", "all", *FEW)
    assert "routes faulty, default: " in text and "Of route faulty: It is played without its fault." in text


def test_on_failure_takes_requests_over_and_fail_over_hastens_that(review):
    retry = {"on_failure": {"fallback": {"response": {"body": "sorry"}}}}
    late = figures(review({**APP, "retry_config": retry}, *FEW))["restart-5s"]
    early = figures(review({**APP, "retry_config": {**retry, "fail_over_on": [503]}}, *FEW))["restart-5s"]
    assert (late["lost"], late["handed_over"], early["lost"], early["handed_over"]) == (0, 40, 0, 100)


def test_matchers_see_the_phrase_and_the_hint_of_a_429(review):
    def over_quota(*retry_on):
        return figures(review({**APP, "retry_config": {"retry_on": retry_on}}, *FEW))["rate-limit"]

    narrow = {"status": 429, "pattern": "Too Many Requests", "header": {"Retry-After": "."}}
    assert over_quota(narrow) == over_quota("rate_limit") != over_quota("network")


def test_what_is_not_played_is_named(review):
    upstream = {"url": "http://127.0.0.1:1", "health_check": "/healthz", "max_connections": 2}
    policy = review({"upstream": upstream, "fault": {"share": 1, "status": 500}}, *FEW)
    assert figures(policy) == figures(review({"upstream": upstream}, *FEW))
    assert list(figures(policy)) == [name for name in SCENARIOS if name != "sick-replica"]
    assert policy["notes"] == ["It is played without its fault, health_check or max_connections."]


def test_routes_with_one_policy_are_reported_together_and_too_many_policies_are_named(rehearse):
    def routes(policies):
        return {"routes": [
            {"name": f"r{i}", "match": {"path": f"/{i}"}, "upstream": f"http://app{i}",
             "retry_config": {"initial_delay": f"{1 + i % policies}s", "max_delay": "1h"}}
            for i in range(1000)
        ]}

    played = rehearse(routes(2), "--episodes", "5")
    assert [len(policy["routes"]) for policy in played["policies"]] == [500, 500]
    played = rehearse(routes(1000), "--episodes", "1")
    assert (len(played["policies"]), len(played["routes_left_out"])) == (50, 950)


def test_a_policy_that_never_waits_is_stopped_and_mended(review):
    retry = {"attempts": 2_000_000_000, "initial_delay": "0s", "retry_after": False}
    policy = review({**APP, "retry_config": retry}, "--episodes", "2", "--outage", "10m")
    assert figures(policy)["restart-5s"]["cut_short"] and figures(policy)["restart-5s"]["multiplies_load"]
    assert not any(effect["after"]["cut_short"] for effect in policy["changes"][-1]["effects"])


@pytest.mark.parametrize("flags, message", [
    ("--load 200", "--load: expected a rate"),
    ("--load 0/s", "--load: expected a rate"),
    ("--load 1/h", "from 1/min"),
    ("--load 1e6/s", "to 100000/s"),
    ("--outage 0", "--outage: expected a duration from 1ms to 1h"),
    ("--outage 1y", "--outage: expected a duration"),
    ("--reply-time 20", "--reply-time: expected a duration"),
    ("--load 100000/s --outage 1h", "restart-5s would have 360,000,000 requests"),
    ("--load 5/s --episodes 9", "leave out --episodes"),
    ("--scenario all --episodes 10001", "from 1 to 10,000"),
    ("--scenario all --svg chart.svg", "--svg draws one scenario"),
    ("--json --load 5/s", "choose another --scenario, or all"),
    ("--scenario outage-30s --reply-time 1s", "--reply-time means nothing to outage-30s"),
    ("--scenario sick-replica --outage 1s", "--outage means nothing to sick-replica"),
    ("--scenario overload --outage 1s", "--outage means nothing to overload"),
    ("--scenario rate-limit --outage 1s", "--outage means nothing to rate-limit"),
    ("--route defualt", 'did you mean "default"'),
])
def test_bad_flags_are_refused_with_the_cause(simulate, flags, message):
    assert message in simulate(APP, *flags.split(), status=2)


def test_the_proxy_loses_what_the_rehearsal_says_and_the_advice_saves_it(serve, upstream, review):
    config = {**APP, "retry_config": {"attempts": 2, "initial_delay": "1ms", "retry_on": ["network"]}}
    policy = review(config, "--load", "5/s", "--outage", "2s")
    assert figures(policy)["restart-5s"]["stops"] == {"not_retryable": 10}

    server = upstream(503)
    proxy = serve(server, retry=config["retry_config"])
    assert [proxy.get().verdict for _ in range(10)] == [(503, 1, "not_retryable")] * 10

    mended = pasted({**config, "upstream": server.url}, "default", policy["yaml"])
    assert figures(review(mended, "--load", "5/s", "--outage", "2s"))["restart-5s"]["lost"] == 0
    proxy = serve(mended.pop("upstream"), **mended)
    with ThreadPoolExecutor(10) as pool:
        statuses = []
        for _ in range(10):
            statuses.append(pool.submit(lambda: proxy.get().status))
            time.sleep(0.1)
        server.play(reply(200))
        assert [status.result() for status in statuses] == [200] * 10
