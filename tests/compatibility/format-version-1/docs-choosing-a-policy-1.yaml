retry_config:
  attempts: 6
  initial_delay: 500ms
  max_delay: 5s
  jitter: true
