#include "proxy/server/snapshot.hpp"

#include <openssl/x509.h>

#include "config/load.hpp"

namespace retry_proxy {
namespace {

std::size_t digest_of(const config::UpstreamTls& tls) {
  const char* system_file = std::getenv(X509_get_default_cert_file_env());
  if (system_file == nullptr) system_file = X509_get_default_cert_file();
  std::string contents;
  for (const std::string& path :
       {tls.ca_file.empty() ? system_file : tls.ca_file, tls.cert_file, tls.key_file}) {
    const auto file = config::read_file(path);
    if (const auto* content = std::get_if<config::FileContent>(&file)) contents += **content;
  }
  return std::hash<std::string>{}(contents);
}

}  // namespace

Snapshot::Snapshot(config::Config settings, Registry& registry, const Snapshot* previous, TimePoint now)
    : config_(std::move(settings)), router_(config_.routes) {
  if (config_.tls)
    server_tls_ = TlsContext::for_server(config_.tls->cert_file, config_.tls->key_file,
                                         config_.tls->client_authorities);
  for (const config::Route& route : config_.routes) {
    for (const config::Upstream* upstream : {route.upstream.get(), route.fallback_upstream()}) {
      // Only what a route needs is loaded: the system's authorities alone take 4 MiB.
      if (upstream != nullptr && upstream->uses_tls()) load_client_tls(upstream->tls, previous);
    }
  }
  if (config_.fleet && config_.fleet->store.tls) load_client_tls(config_.fleet->tls, previous);
  if (config_.tracing && config_.tracing->endpoint.tls) load_client_tls(config_.tracing->tls, previous);
  routes_ = registry.update(config_.routes, now);
}

// Pools are known by their context, so they stay while it does and close when a certificate changes.
void Snapshot::load_client_tls(const config::UpstreamTls& tls, const Snapshot* previous) {
  const TlsKey key = key_of(tls);
  if (client_tls_.contains(key)) return;
  const std::size_t digest = digest_of(tls);
  const bool is_unchanged = previous != nullptr && previous->client_tls_.contains(key) &&
                            previous->client_tls_.at(key).digest == digest;
  client_tls_.emplace(key, is_unchanged ? previous->client_tls_.at(key)
                                        : ClientTls{digest, std::apply(TlsContext::for_client, key)});
}

}  // namespace retry_proxy
