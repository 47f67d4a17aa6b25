# From the repository's root: docker build -t retry-proxy -f docker/Dockerfile .
ARG BASE=debian:12-slim

FROM ${BASE} AS build
COPY cmake/debian-packages.txt cmake/tuning-packages.txt /tmp/
# The policy keeps Debian from starting nginx as it installs it.
RUN printf '#!/bin/sh\nexit 101\n' >/usr/sbin/policy-rc.d && chmod +x /usr/sbin/policy-rc.d \
 && apt-get update \
 && cat /tmp/*-packages.txt | DEBIAN_FRONTEND=noninteractive xargs \
      apt-get install -qq --no-install-recommends ca-certificates busybox-static
WORKDIR /src
COPY . .
RUN cmake/tune.sh && strip build-tuned/retry-proxy
# WITH_SHELL=true adds BusyBox, for fallback commands.
ARG WITH_SHELL=false
RUN docker/make-root.sh build-tuned/retry-proxy /image "${WITH_SHELL}"

FROM scratch
LABEL org.opencontainers.image.title="retry-proxy" org.opencontainers.image.licenses="MIT"
COPY --from=build /image /
ENV PATH=/usr/local/bin:/bin \
    RETRY_PROXY_CONFIG=/etc/retry-proxy/config.yaml \
    RETRY_PROXY_LISTEN=:8080 \
    RETRY_PROXY_ADMIN=:9901
# A number, so that Kubernetes can verify runAsNonRoot.
USER 65532:65532
EXPOSE 8080 9901
HEALTHCHECK --interval=10s --timeout=3s --start-period=5s CMD ["/usr/local/bin/retry-proxy", "health"]
ENTRYPOINT ["/usr/local/bin/retry-proxy"]
CMD ["run"]
