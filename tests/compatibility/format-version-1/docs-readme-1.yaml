listen: 127.0.0.1:8080
upstream: http://127.0.0.1:3000
retry_config:
  attempts: 5
  initial_delay: 200ms
  jitter: full
routes:
  - match: {prefix: /reports}
    retry_config: {backoff: fibonacci, max_delay: 1m}
    circuit_breaker: {when_open: hold}
