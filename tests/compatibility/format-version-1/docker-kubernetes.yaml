upstream: http://127.0.0.1:3000
retry_config:
  attempts: 5
  initial_delay: 100ms
  max_delay: 5s
  jitter: full
circuit_breaker:
  when_open: hold
  max_hold: 15s
log:
  format: json
shutdown:
  timeout: 10s
limits:
  replay_memory: 64MiB
  replay_disk: 512MiB
