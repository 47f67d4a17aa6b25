"""The ways of calling a rate-limited API that are compared."""

import signal
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from fault_options import Options
from quota_headers import SILENT
from quota_providers import KINDS, SCRIPTED
from quota_terms import Provider, Terms

STATED, AUTO = "stated", "auto"
USUAL = "usual"  # stands for each limiter's usual headers
EVERY_FAMILY = list(dict.fromkeys(family for kind in KINDS.values() for family in kind.headers))
TELLING = [family for family in EVERY_FAMILY if family not in SILENT]
# Headers that report the quota would hide a stated rate that is shared badly.
FLEET_HEADERS = {STATED: ["retry-after"], AUTO: [USUAL]}

LLM_API = {
    "retry_config": {"attempts": 6, "backoff": "full_jitter", "initial_delay": "1s", "max_delay": "60s",
                     "retry_budget": "3m", "idempotent": True, "retry_after": {"over_max": "give_up"},
                     "retry_unless": [{"status": 429, "pattern": "insufficient_quota"}]},
    "timeouts": {"attempt": "10m", "total": "9m50s", "idle": "2m"},
}
HOLD = {"circuit_breaker": {"when_open": "hold", "max_hold": "2m", "failure_threshold": 20, "timeout": "5s"}}


@dataclass(frozen=True)
class Setup:
    title: str
    pace: str = ""
    proxies: int = 1
    is_lopsided: bool = False  # one proxy does all the work
    store_signal: signal.Signals | None = None  # sent half way
    limiters: Sequence[str] = tuple(SCRIPTED)
    headers: Sequence[str] = (USUAL,)
    allowed_headers: Sequence[str] = tuple(EVERY_FAMILY)

    def providers(self, options: Options, terms: Terms) -> list[Provider]:
        found = []
        for limiter in options.limiter or self.limiters:
            kind = KINDS[limiter]
            wanted = [kind.usual if name == USUAL else name for name in options.headers or self.headers]
            # Only the scripted provider can give another program its share.
            if limiter in SCRIPTED or not terms.other_share:
                found += [Provider(limiter, name, terms) for name in dict.fromkeys(wanted)
                          if name in kind.headers and name in self.allowed_headers]
        return found

    def upstream(self, port: int, options: Options) -> Mapping[str, object]:
        upstream: dict[str, object] = {"url": f"http://127.0.0.1:{port}", "forwarded_headers": False}
        if self.pace:
            left = options.quota * (1 - options.other_share)
            stated = options.stated or (f"{left:.0f}/s" if left % 1 == 0 else f"{60 * left:.0f}/min")
            upstream["rate_limit"] = {"rate": stated if self.pace == STATED else AUTO,
                                      "max_wait": f"{max(60, 2 * options.window):.0f}s"}
        return upstream

    def settings(self, options: Options) -> dict[str, object]:
        return {**LLM_API, **(HOLD if options.with_hold or not self.pace else {})}


def fleets(count: int, pace: str) -> list[Setup]:
    return [Setup(f"{count} proxies, {load}, {pace}", pace, count, is_lopsided, headers=FLEET_HEADERS[pace])
            for load, is_lopsided in (("evenly loaded", False), ("one does all the work", True))]


def store_fails(how: str, number: signal.Signals) -> list[Setup]:
    return [Setup(f"4 proxies, the store {how} half way, {pace}", pace, 4, store_signal=number,
                  headers=FLEET_HEADERS[pace]) for pace in (STATED, AUTO)]


SETUPS = {
    "sdk": [Setup("the OpenAI SDK alone", proxies=0)],
    "hold": [Setup("hold, with no `rate_limit`")],
    "stated": [Setup("a stated rate", STATED, limiters=list(KINDS), headers=["none", USUAL])],
    "auto-headers": [Setup("`auto`, from headers", AUTO, limiters=list(KINDS), headers=TELLING,
                           allowed_headers=TELLING)],
    "auto-refusals": [Setup("`auto`, from refusals alone", AUTO, limiters=list(KINDS), headers=list(SILENT),
                            allowed_headers=list(SILENT))],
    **{f"fleet-{count}-{pace}": fleets(count, pace) for count in (4, 16) for pace in (STATED, AUTO)},
    "store-dies": store_fails("dies", signal.SIGKILL),
    "store-hangs": store_fails("hangs", signal.SIGSTOP),
}
