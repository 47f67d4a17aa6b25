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

      - alert: RetryProxyClientsLeaving
        # Where an upstream hangs, clients often give up before any timeout makes a failure of it.
        expr: |
          sum by (job, route) (rate(retry_proxy_requests_total{code="499"}[2m]))
            / sum by (job, route) (rate(retry_proxy_requests_total[2m])) > 0.5
            and sum by (job, route) (increase(retry_proxy_requests_total{code="499"}[2m])) >= 5
        for: 3m
        labels: {severity: critical}
        annotations:
          summary: "{{ $value | humanizePercentage }} of clients on route {{ $labels.route }} leave before any answer."
          description: "Its upstream hangs, or its requests wait in the proxy for longer than their clients do."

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

      - alert: RetryProxyCircuitFlapping
        expr: increase(retry_proxy_circuit_openings_total[15m]) > 5
        labels: {severity: warning}
        annotations:
          summary: "The circuit of route {{ $labels.route }} keeps opening in {{ $labels.instance }}."
          description: "The log has the cause of each opening."

      - alert: RetryProxyGrpcFailing
        # The other statuses blame the call, or say that its client left.
        expr: |
          sum by (job, route) (rate(retry_proxy_grpc_calls_total{
              status=~"UNKNOWN|DEADLINE_EXCEEDED|RESOURCE_EXHAUSTED|INTERNAL|UNAVAILABLE|DATA_LOSS"}[5m]))
            / sum by (job, route) (rate(retry_proxy_grpc_calls_total[5m])) > 0.05
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $value | humanizePercentage }} of gRPC calls on route {{ $labels.route }} fail."
          description: "The status label of retry_proxy_grpc_calls_total says how."

      - alert: RetryProxyRefusing
        expr: |
          sum by (job, route, reason) (rate(retry_proxy_gave_up_total{reason=~"overloaded|rate_limited"}[5m]))
            / ignoring (reason) group_left sum by (job, route) (rate(retry_proxy_requests_total[5m])
              or rate(retry_proxy_fallbacks_total{kind="continue"}[5m])) > 0.01
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value | humanizePercentage }} of requests on route {{ $labels.route }} are refused as {{ $labels.reason }}."
          description: "More come than the upstream's concurrency or rate_limit lets through within max_wait."

      - alert: RetryProxyQuotaSpent
        # A quota is whole for a moment each time that it is renewed.
        expr: |
          avg_over_time((retry_proxy_rate_limit_spent_quotas > bool 0)[5m:15s]) > 0.5
            and max_over_time(retry_proxy_rate_limit_queued[2m]) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Requests on route {{ $labels.route }} wait for a quota that is spent."
          description: "The status page of {{ $labels.instance }} names the quota and says when it is renewed."

      - alert: RetryProxyQueueing
        expr: |
          sum by (job, route, cause) (rate(retry_proxy_wait_seconds_total{cause=~"quota|queue"}[5m]))
            / ignoring (cause) group_left sum by (job, route) (rate(retry_proxy_requests_total[5m])) > 0.5
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "The mean request on route {{ $labels.route }} waits {{ $value | humanizeDuration }} for a {{ $labels.cause }}."
          description: "A quota is rate_limit. A queue is concurrency or max_connections."

      - alert: RetryProxyFaultLeftOn
        expr: retry_proxy_fault_share > 0
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: "For an hour, {{ $labels.instance }} has spoiled {{ $value | humanizePercentage }} of attempts on route {{ $labels.route }}."
          description: "Remove fault from its configuration if the rehearsal is over."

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

      - alert: RetryProxyDroppingSpans
        expr: rate(retry_proxy_spans_dropped_total[5m]) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} is dropping spans: {{ $labels.reason }}."
          description: "Its collector is down, slow or refuses them. Requests are not affected."

  # These are for each proxy, since 127.0.0.1:3000 is another server beside each sidecar.
  - name: retry-proxy-endpoints
    rules:
      - record: endpoint:retry_proxy_failures:ratio_rate5m
        expr: |
          rate(retry_proxy_endpoint_failures_total[5m])
            / sum without (outcome) (rate(retry_proxy_endpoint_attempts_total[5m]))

      - record: endpoint:retry_proxy_reply_seconds:mean5m
        expr: |
          rate(retry_proxy_endpoint_reply_seconds_sum[5m])
            / (rate(retry_proxy_endpoint_reply_seconds_count[5m]) > 0)

      - alert: RetryProxyEndpointFailing
        expr: endpoint:retry_proxy_failures:ratio_rate5m > 0.2
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value | humanizePercentage }} of attempts at {{ $labels.endpoint }} {{ $labels.address }} fail."
          description: "The outcome label of retry_proxy_endpoint_attempts_total says how."

      - alert: RetryProxyEndpointSilent
        expr: |
          sum without (outcome) (increase(retry_proxy_endpoint_attempts_total{outcome="cancelled"}[3m])) >= 3
            unless sum without (outcome) (
              increase(retry_proxy_endpoint_attempts_total{outcome!~"cancelled|timeout"}[3m])) > 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.endpoint }} {{ $labels.address }} has answered no attempt for minutes."
          description: "Its attempts end when their clients leave or a hedge wins, so they do not count as failures."

      - alert: RetryProxyEndpointSlow
        # A peer that answers with errors at once is no measure for the others.
        expr: |
          endpoint:retry_proxy_reply_seconds:mean5m > 0.1
            > ignoring (endpoint, address) group_left 3 * min without (endpoint, address) (
              endpoint:retry_proxy_reply_seconds:mean5m unless endpoint:retry_proxy_failures:ratio_rate5m > 0.2)
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.endpoint }} {{ $labels.address }} takes {{ $value | humanizeDuration }} to reply."
          description: "That is over three times as long as the fastest endpoint of its upstream."

      - alert: RetryProxyEndpointOut
        expr: sum without (state) (retry_proxy_endpoint_state{state=~"ejected|unhealthy"}) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.endpoint }} {{ $labels.address }} is ejected or fails its health check."
          description: "The log and the status page of {{ $labels.instance }} have the cause."

      - alert: RetryProxyAllEndpointsOut
        # The last endpoint is never ejected, so one that fails every attempt counts as out too.
        expr: |
          max without (endpoint, address, state) (retry_proxy_endpoint_state{state="healthy"}) >= 0
            unless max without (endpoint, address, state) (
              retry_proxy_endpoint_state{state="healthy"} == 1
                unless ignoring (state) (retry_proxy_endpoint_failing_timestamp_seconds
                  and rate(retry_proxy_endpoint_failures_total[2m]) > 0))
        for: 3m
        labels: {severity: critical}
        annotations:
          summary: "For {{ $labels.instance }}, every endpoint of {{ $labels.upstream }} is out or failing."
          description: "retry_proxy_route_upstream_info lists the routes that use it."
