circuit_breaker: {failure_threshold: 5, timeout: 30s}
