retry_config:
  max_attempts: 5
  backoff: !custom {delays: [1s, {secs: 1, nanos: 5}]}
  max_delay_ms: 9000
  jitter: true
  jitter_factor: 0.5
  retry_on: [network, 409, 5xx, !pattern a+, {status: 520-524, header: {A: b}, grpc: aborted}]
  retry_unless: {kind: timeout}
  retry_after: {spread: 0, over_max: give_up, headers: X-Wait}
  retry_budget: 1m
  throttle: {ratio: 0.1, window: 5s}
  hedge: {after: 5ms, max: 2}
  on_failure:
    fallback:
      command: |
        date
