# A service that now and then drops a connection or answers 503.
# Run it:  retry-proxy -c flaky-service.yaml
listen: 127.0.0.1:8080
admin: 127.0.0.1:9901
upstream: ${UPSTREAM:-http://127.0.0.1:3000}

retry_config:
  attempts: 4
  backoff: exponential
  initial_delay: 100ms
  max_delay: 2s
  jitter: equal
  # If the service fails for good, retries add at most a fifth to its load, plus 10 a second.
  throttle: {ratio: 0.2, min_per_second: 10}

timeouts:
  attempt: 10s
  total: 30s

routes:
  # A health check should see the truth.
  - name: health
    match: {path: /healthz}
    retry_config: {attempts: 1}

  # Race a second try against a slow search, and answer with no results rather than an error.
  - name: search
    match: {prefix: /search, methods: [GET]}
    retry_config:
      hedge: {after: 200ms}
      on_failure:
        fallback:
          response:
            headers: {Content-Type: application/json, Cache-Control: no-store}
            body: '{"results": [], "degraded": true}'
