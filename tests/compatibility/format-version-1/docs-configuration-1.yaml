listen: 127.0.0.1:8080
upstream: http://127.0.0.1:3000
retry_config:
  attempts: 4
  initial_delay: 100ms
routes:
  - name: payments
    match: {prefix: /pay, methods: [POST]}
    upstream: https://pay.example.com/v2
    strip_prefix: true
    retry_config: {attempts: 5, backoff: fibonacci}
