retry_config:
  retry_on: [network, server_error, 409, {status: 400, pattern: "(?i)try again"}]
  retry_unless: [{status: 429, pattern: insufficient_quota}]
