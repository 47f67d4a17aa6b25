# Both proxies of the profile `fleet` read this file, and send 10 requests a second between them.
upstream:
  url: http://api:3000
  rate_limit: 10/s
  # The API has one quota for everybody.
  caller: none
fleet:
  url: "redis://:${FLEET_PASSWORD:-example}@valkey:6379"
  name: example
