retry_config:
  attempts: 3
  hedge: {after: 50ms, max: 1}
