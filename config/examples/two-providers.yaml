# Two providers of the same API. The first gets every request that it can serve, and the second gets the rest.
# Run it:  FIRST_API=https://api.openai.com/v1 FIRST_KEY=… SECOND_API=https://NAME.openai.azure.com/openai/v1 \
#          SECOND_KEY=… retry-proxy -c two-providers.yaml
# Each URL has its own /v1, so the SDK's base URL is http://127.0.0.1:8080, with none.
listen: 127.0.0.1:8080

retry_config:
  attempts: 4
  backoff: full_jitter
  initial_delay: 500ms
  # A POST is resent, and fails over, after a 500, a reset or a timeout too, so a completion can be billed twice.
  # Without this line it moves on only if the first provider never got it or turned it away.
  idempotent: true

routes:
  - name: first
    upstream:
      url: ${FIRST_API:-https://first.example.com/v1}
      headers:
        Authorization: Bearer ${FIRST_KEY:-unset}
      forwarded_headers: false
    retry_config:
      on_failure: continue
      # Waiting does not refill an empty account.
      fail_over_on:
        - {status: 429, pattern: insufficient_quota}
      # A short fault or rate limit is waited out, and a longer one is not.
      fail_over_after: 5s

  # It has a key of its own, so it never sees the first one's or the client's.
  - name: second
    upstream:
      url: ${SECOND_API:-https://second.example.com/v1}
      headers:
        Authorization: Bearer ${SECOND_KEY:-unset}
      forwarded_headers: false
    retry_config:
      retry_unless:
        - {status: 429, pattern: insufficient_quota}
