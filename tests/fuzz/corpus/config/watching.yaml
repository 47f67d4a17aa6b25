upstream: http://app
request_id: X-Request-Id
log: {slower_than: 1s, headers: [Referer, User-Agent]}
fault: {share: 0.1, status: 503}
routes:
  - match: {prefix: /slow}
    fault: {delay: 2s, error: connection reset}
