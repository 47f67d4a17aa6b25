x-patient: &patient {attempts: 8, max_delay: 1m}
routes:
  - match: {prefix: /reports}
    retry_config: {<<: *patient, backoff: linear}
