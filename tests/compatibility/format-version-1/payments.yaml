# A payment API, where a request must never take effect twice.
#
# A POST with an Idempotency-Key header is resent after any failure below, with the same key and body, and the API
# answers a repeat from its records. A POST without the header is resent only if it cannot have been processed.
# Never set `idempotent: true` here.
listen: 127.0.0.1:8080
upstream: ${PAYMENTS_API:-https://pay.example.com}

retry_config:
  attempts: 3
  initial_delay: 250ms
  max_delay: 5s
  jitter: true

timeouts:
  attempt: 20s
  total: 60s

routes:
  - name: charges
    match: {prefix: /v1/charges, methods: [POST]}
    retry_config:
      attempts: 5
      backoff: fibonacci
      retry_on:
        - network
        - timeout
        - server_error
        - rate_limit
        # The first try is still being processed under the same key.
        - {status: 409, pattern: idempotency_key_in_use}

log:
  format: json
  access: all
