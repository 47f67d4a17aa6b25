# config.yaml
listen: 127.0.0.1:8080
retry_config: {attempts: 5, initial_delay: 500ms, jitter: full}
shutdown: {delay: 10s}
routes:
  - name: billing
    match: {prefix: /billing}
    strip_prefix: true
    upstream: {url: "https://billing.example.com/v2", forwarded_headers: false}
