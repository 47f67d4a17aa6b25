listen: [8080, "[::1]:0", "unix:a.sock"]
admin: :9901
workers: auto
upstream:
  url: [https://u:p@a.test/v2, "b:1"]
  headers: {A: "${SET}", B: null}
  http2: true
  max_connections: 9
  tls: {server_name: n.test, verify: no}
routes:
  - name: ${UNSET:-a}
    match: {prefix: /a/, methods: get, host: "*.a.test:80", headers: {X: y}}
    strip_prefix: yes
    timeouts: {connect: 1s, attempt: 1m30s, idle: off, total: 2 min}
  - match: {path: /a/b, regex: '^/a\d*'}
    upstream: {preserve_host: true, idle_timeout: 0}
    circuit_breaker: {when_open: hold, timeout: 1s, max_hold: 2s, max_held: 3}
