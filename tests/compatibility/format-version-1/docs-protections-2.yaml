circuit_breaker: {when_open: hold, max_hold: 30s}
