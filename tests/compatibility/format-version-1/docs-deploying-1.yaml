# config.yaml
listen: :8080
admin: :9901
upstream: http://127.0.0.1:3000
retry_config: {attempts: 5, initial_delay: 100ms, jitter: full}
circuit_breaker: {when_open: hold}
