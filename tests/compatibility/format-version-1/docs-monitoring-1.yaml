# config.yaml
log:
  level: info        # of the diagnostics
  format: json       # or text, the default
  access: failures   # requests that were retried or failed; or all, or off
