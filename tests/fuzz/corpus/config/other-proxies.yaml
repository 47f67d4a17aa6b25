upstream:
  url: ['http://u:p$host@a/v2/$1', http://b/$request_uri;]
  headers:
    X-Real-IP: $remote_addr;
    Host: $${host}:$server_port
    Authorization: Bearer $API_KEY
    X-Envoy: '%DOWNSTREAM_REMOTE_ADDRESS% %REQ(x-id)%'
    X-HAProxy: '%[src] %[req.hdr(host)]'
    X-Caddy: '{remote_host} {http.request.header.X-Id}'
    X-Hash: $2b$12$abc
    X-Price: $1.50
retry_config:
  on_failure:
    fallback:
      response: {headers: {Location: '{uri}'}, body: '{"ip": "$http_x_real_ip"}'}
