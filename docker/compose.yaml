# A service that fails half of its requests, and its sidecar.
#   docker compose -f docker/compose.yaml up --build
#   curl -i http://127.0.0.1:8080/     the service, through the sidecar
#   http://127.0.0.1:9901/             the status page
#
# The profile `fleet` adds an API that allows 10 requests a second, and two proxies that share that quota.
#   docker compose -f docker/compose.yaml --profile fleet up --build
#   curl -Z 'http://127.0.0.1:808[1-2]/[1-50]'     100 calls through both, in about 10 s
#   http://127.0.0.1:9902/ and :9903/              their status pages
name: retry-proxy-example

services:
  app:
    image: nginx:stable-alpine
    volumes:
      - ./compose/flaky.conf:/etc/nginx/conf.d/default.conf:ro

  sidecar:
    image: retry-proxy
    pull_policy: build
    build:
      context: ..
      dockerfile: docker/Dockerfile
    environment:
      # For `docker compose exec sidecar retry-proxy pause`.
      RETRY_PROXY_CONTROL: /tmp/control
    ports:
      - 127.0.0.1:8080:8080
      - 127.0.0.1:9901:9901
    volumes:
      # The folder, not the file: a mounted file goes stale when an editor saves by renaming.
      - ./compose:/etc/retry-proxy:ro
      # For request bodies too large to keep in memory, and for the control socket.
      - /tmp
    read_only: true
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    # Longer than shutdown.timeout.
    stop_grace_period: 30s
    # Compose then stops the sidecar first, so it drains while the service still answers.
    # With `restart: true` here, a restart of the service would restart the sidecar too.
    depends_on: [app]

  api:
    profiles: [fleet]
    image: nginx:stable-alpine
    volumes:
      - ./compose/limited.conf:/etc/nginx/conf.d/default.conf:ro

  valkey:
    profiles: [fleet]
    image: valkey/valkey:8-alpine
    # Every key expires within seconds, so there is nothing to save. Its port is not published.
    command: [valkey-server, --save, "", --requirepass, "${FLEET_PASSWORD:-example}"]

  proxy-a: &fleet-member
    profiles: [fleet]
    build:
      context: ..
      dockerfile: docker/Dockerfile
    environment:
      RETRY_PROXY_CONFIG: /etc/retry-proxy/fleet.yaml
      FLEET_PASSWORD: ${FLEET_PASSWORD:-example}
    ports:
      - 127.0.0.1:8081:8080
      - 127.0.0.1:9902:9901
    volumes:
      - ./compose:/etc/retry-proxy:ro
      - /tmp
    read_only: true
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    stop_grace_period: 30s
    depends_on: [api, valkey]

  proxy-b:
    <<: *fleet-member
    ports:
      - 127.0.0.1:8082:8080
      - 127.0.0.1:9903:9901
