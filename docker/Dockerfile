# From the repository's root: docker build -t retry-proxy -f docker/Dockerfile .
ARG BASE=debian:12-slim

FROM ${BASE} AS build
COPY cmake/debian-packages.txt /tmp/
RUN apt-get update \
 && DEBIAN_FRONTEND=noninteractive xargs -a /tmp/debian-packages.txt \
      apt-get install -qq --no-install-recommends ca-certificates busybox-static
WORKDIR /src
COPY . .
RUN cmake --preset release && cmake --build --preset release --parallel "$(nproc)" && strip build/retry-proxy
# WITH_SHELL=true adds BusyBox, for fallback commands.
ARG WITH_SHELL=false
RUN docker/make-root.sh build/retry-proxy /image "${WITH_SHELL}"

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
