routes:
  - {match: {prefix: /a}, retry_config: {backoff: {type: linear, increment: 2s}}}
  - {match: {prefix: /b}, retry_config: {backoff: {linear: {increment: 2s}}}}
  - {match: {prefix: /c}, retry_config: {backoff: !linear {increment: 2s}}}
