upstream: http://catalog:3000
retry_config:
  on_failure:
    fallback:
      response: {headers: {Content-Type: application/json}, body: '{"items": []}'}
