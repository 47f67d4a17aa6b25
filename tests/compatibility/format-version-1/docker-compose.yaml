# Edits take effect while the sidecar runs.
upstream: http://app:3000
retry_config:
  attempts: 8
  initial_delay: 50ms
  max_delay: 2s
  jitter: full
