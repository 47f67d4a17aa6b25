"""The proxies' configuration, and how each reload changes it."""
from __future__ import annotations

import json
from dataclasses import dataclass
from typing import Any

from plan import SPARES_SECRET
from plants import Plant
from routes import ATTEMPTS, BACKOFF, MAX_DELAY, ROUTES, SPARE, TIMEOUT, Route, Settings

WORKERS = 2
CONNECTION_LIMITS = ("off", 8, "off", 64)
REHEARSALS = ({"status": 503}, {"error": "connection reset"}, {"delay": "5ms"}, {"error": "refused"})


@dataclass(frozen=True)
class Surroundings:
    upstreams: dict[str, str]  # their URLs
    certificate: str
    egress: str
    store: str
    collector: str


def merged(base: Any, change: Any) -> Any:
    if isinstance(base, dict) and isinstance(change, dict):
        return base | {key: merged(base.get(key), value) for key, value in change.items()}
    return change


def upstream_of(route: Route, around: Surroundings, reloads: int) -> Settings:
    """Every other reload replaces the pools. Each moves their limit, where no rule depends on it."""
    keys: Settings = {"url": [around.upstreams[name] for name in route.upstreams]}
    keys["idle_timeout"] = f"{4_000 + reloads // 2}ms"
    if not route.bound:
        keys["max_connections"] = CONNECTION_LIMITS[reloads % len(CONNECTION_LIMITS)]
    if "tls" in route.upstreams[0]:
        keys["tls"] = {"ca_file": around.certificate}
    else:
        keys["http2"] = route.upstreams[0] == "h2"
    if route.is_behind_egress:
        keys["proxy"] = around.egress
    return keys | route.upstream


def settings(around: Surroundings, plant: Plant, has_tls: bool, reloads: int) -> Settings:
    spare: Settings = {"url": around.upstreams[SPARE], "headers": {"X-Auth-Token": SPARES_SECRET}}
    spare |= plant.spare

    def keys_of(route: Route) -> object:
        keys = {
            "name": route.name,
            "match": {"prefix": f"/{route.name}"},
            "upstream": upstream_of(route, around, reloads),
            "retry_config": json.loads(json.dumps(route.policy).replace(f'"{SPARE}"', json.dumps(spare))),
            **route.keys,
        }
        if route.name == "rehearsal":
            keys["fault"] = {"share": 0.2, **REHEARSALS[reloads % len(REHEARSALS)]}
        return merged(keys, plant.keys if route.name in plant.routes else {})

    following = {"name": "next", "match": {"prefix": "/continue"}, "upstream": spare}
    return {
        "listen": "127.0.0.1:0",
        "admin": "127.0.0.1:0",
        "control": "control",
        "workers": WORKERS,
        "tls": has_tls and {"cert_file": around.certificate, "key_file": around.certificate},
        "log": {"format": "json"},
        "request_id": True,
        "fleet": {"url": around.store, "name": "soak"},
        "tracing": {"endpoint": around.collector, "sample": 0.005},
        "retry_config": {
            "attempts": ATTEMPTS,
            "backoff": "fixed",
            "initial_delay": f"{BACKOFF}s",
            "max_delay": f"{MAX_DELAY}s",
        },
        "timeouts": {"attempt": f"{TIMEOUT}s", "idle": f"{4 * TIMEOUT}s"},
        "limits": {"replay_body": "512KiB", "replay_memory": "512KiB"},
        "routes": [*map(keys_of, ROUTES.values()), following],
        **plant.top,
    }
