# A rate-limited LLM API, such as OpenAI's or Anthropic's. Point the SDK's base URL here; its API key passes through.
# Run it:  LLM_API=https://api.openai.com retry-proxy -c llm-api.yaml
# Add --admin 9901 for a status page with each quota and its queue.
listen: 127.0.0.1:8080
upstream:
  url: ${LLM_API:-https://api.example.com}
  # Requests wait here until the key's quotas of requests and tokens have room, which the provider's headers report.
  # Those are counted by the minute, so a request may have to wait for longer than that.
  rate_limit: {rate: auto, max_wait: 2m}
  # The provider has no use for your internal addresses.
  forwarded_headers: false
  # To keep the key out of the application, set it here:
  # headers:
  #   Authorization: Bearer ${LLM_API_KEY}

# If several proxies use one key, they share its quotas through Valkey or Redis:
# fleet: {url: "redis://valkey:6379", name: llm}

retry_config:
  attempts: 6
  backoff: full_jitter
  initial_delay: 1s
  max_delay: 60s
  retry_budget: 3m
  # A POST is resent after a 500, a reset or a timeout too. The first try may have run, so a completion can be billed
  # more than once, and a batch or an upload made twice. The SDKs take the same risk: they resend by themselves what
  # the proxy declines to. For at most once, remove this line and also set maxRetries: 0 in the SDK.
  idempotent: true
  retry_after:
    # If the wait asked for is over a minute, hand the 429 to the caller.
    over_max: give_up
  # Waiting does not refill an empty account.
  retry_unless:
    - {status: 429, pattern: insufficient_quota}
  # To retry a stream that fails after its 200, add `stream`. docs/streams.md has the settings for each provider.

# While the provider is down, requests wait instead of spending their attempts.
circuit_breaker:
  when_open: hold
  max_hold: 2m
  # A probe spends none of its request's attempts and may be billed. So the failures of one request do not open the
  # circuit, and probes are few.
  failure_threshold: 20
  timeout: 5s

timeouts:
  attempt: 10m  # a long completion that is not streamed
  total: 9m50s  # under the SDKs' own timeout, after which they would send the request again
  idle: 2m      # between the events of a stream
