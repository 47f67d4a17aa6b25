# Prometheus alert rules. The thresholds are starting points.
groups:
  - name: retry-proxy
    rules:
      - alert: RetryProxyGivingUp
        # A 404 (not_retryable) and a client that left say nothing about the upstream's health.
        expr: |
          sum by (job, route) (rate(retry_proxy_gave_up_total{reason!~"not_retryable|client_gone"}[5m]))
            / sum by (job, route) (rate(retry_proxy_requests_total[5m])
              or rate(retry_proxy_fallbacks_total{kind="continue"}[5m])) > 0.05
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $value | humanizePercentage }} of requests on route {{ $labels.route }} fail for good."
          description: "The reason label of retry_proxy_gave_up_total says what ended their retries."

      - alert: RetryProxyManyRetries
        expr: |
          sum by (job, route) (rate(retry_proxy_retries_total[5m]))
            / sum by (job, route) (rate(retry_proxy_requests_total[5m])) > 0.2
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Retries add {{ $value | humanizePercentage }} to the load on route {{ $labels.route }}."
          description: "The upstream is unwell, even if its clients do not see that yet."

      - alert: RetryProxyCircuitOpen
        expr: max by (job, route) (min_over_time(retry_proxy_circuit_state[2m])) > 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "The circuit of route {{ $labels.route }} has not closed for minutes."
          description: "Its requests are being rejected or held."

      - alert: RetryProxyBacklog
        expr: sum by (job, instance) (retry_proxy_waiting_requests) > 1000
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} requests are waiting in {{ $labels.instance }}."
          description: "Each keeps a connection and its body until its backoff or hold ends."

      - alert: RetryProxyFleetStoreLost
        expr: retry_proxy_fleet_connected == 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} cannot use its fleet's store."
          description: "It goes on with its last share of each quota. Its log has the cause."

      - alert: RetryProxyReloadFailed
        expr: |
          increase(retry_proxy_config_reloads_total{result="failure"}[15m]) > 0
            unless ignoring (result) increase(retry_proxy_config_reloads_total{result="success"}[15m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} refused its new configuration."
          description: "It serves with the old one, but would not start with this file. Its log has the errors."

      - alert: RetryProxyDroppingLogLines
        expr: rate(retry_proxy_log_dropped_lines_total[5m]) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} is dropping log lines."
          description: "Whatever reads its output is not keeping up."
