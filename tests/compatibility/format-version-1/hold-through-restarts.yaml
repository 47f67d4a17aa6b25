# Clients see a restart of the service as one slow request, not as an error.
#
# Once the circuit opens, requests wait in the proxy while one of them probes the service. When it is back, they are
# let out oldest first, at a pace it can take.
listen: 127.0.0.1:8080
admin: 127.0.0.1:9901
upstream: ${UPSTREAM:-http://127.0.0.1:3000}

retry_config:
  attempts: 5
  initial_delay: 100ms
  max_delay: 5s

circuit_breaker:
  when_open: hold
  failure_threshold: 3
  timeout: 250ms   # between probes
  max_hold: 45s    # longer than a restart, shorter than the clients' own timeout
  max_held: 5000

routes:
  # A health check should fail at once.
  - name: health
    match: {path: /healthz}
    retry_config: {attempts: 1}
    circuit_breaker: false
