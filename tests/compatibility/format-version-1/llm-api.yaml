# A rate-limited LLM API. Point the SDK's base URL at http://127.0.0.1:8080/v1; its API key passes through.
# Run it:  LLM_API=https://api.example.com retry-proxy -c llm-api.yaml
listen: 127.0.0.1:8080
upstream:
  url: ${LLM_API:-https://api.example.com}
  # The provider has no use for your internal addresses.
  forwarded_headers: false
  # To keep the key out of the application, set it here:
  # headers:
  #   Authorization: Bearer ${LLM_API_KEY}

retry_config:
  attempts: 6
  backoff: full_jitter
  initial_delay: 1s
  max_delay: 60s
  retry_budget: 3m
  retry_after:
    # If the wait asked for is over a minute, hand the 429 to the caller.
    over_max: give_up
  # Waiting does not refill an empty account.
  retry_unless:
    - {status: 429, pattern: insufficient_quota}
  # A POST is resent only if the API turned it away, as with 429 or 529, so nothing is billed twice.
  # To resend after a 500 or a timeout too, at that risk, set:
  # idempotent: true

# One 429 with a hint pauses every request, instead of each one earning its own.
circuit_breaker:
  when_open: hold
  max_hold: 2m

timeouts:
  attempt: 10m  # a long completion that is not streamed
  idle: 2m      # between the events of a stream
