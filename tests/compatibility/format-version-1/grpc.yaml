# A gRPC service without TLS. Clients connect to 127.0.0.1:50050.
#
# Every gRPC call is a POST, so by default a call is resent only if it never reached the service.
# A call's path is /package.Service/Method: mark the methods that are safe to repeat.
listen: 127.0.0.1:50050
upstream:
  url: ${UPSTREAM:-http://127.0.0.1:50051}
  http2: true

retry_config:
  attempts: 4
  initial_delay: 50ms
  max_delay: 1s
  jitter: equal

routes:
  - name: get-item
    match: {path: /shop.Inventory/GetItem}
    retry_config:
      idempotent: true
      # server_error takes UNAVAILABLE, and rate_limit takes RESOURCE_EXHAUSTED.
      retry_on: [network, timeout, server_error, rate_limit, {grpc: aborted}]

  # Every method of this service only reads.
  - name: catalog
    match: {prefix: /shop.Catalog}
    retry_config: {idempotent: true}

  # A watch may be silent for hours.
  - name: watch
    match: {path: /shop.Inventory/Watch}
    timeouts: {attempt: off, idle: off}
