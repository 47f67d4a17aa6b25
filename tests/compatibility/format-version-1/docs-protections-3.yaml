retry_config:
  throttle: {ratio: 0.2, min_per_second: 10, window: 10s}
