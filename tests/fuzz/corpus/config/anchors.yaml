---
x-a: &a {attempts: 2, backoff: {linear: {increment: 1s}}}
x-b: &b {on_failure: !fallback {response: {status: 503, headers: {A: b}, body: "x\n"}}}
retry_defaults: {<<: [*a, *b], idempotent: on}
routes:
  - retry_config: {backoff: retry_after_aware, on_failure: continue}
  - retry_config: {backoff: {type: exponential, multiplier: 3}, on_failure: {fallback: {upstream: "a:1"}}}
...
