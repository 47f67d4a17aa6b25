#include "config/authorities.hpp"

#include <fmt/core.h>
#include <openssl/err.h>
#include <openssl/evp.h>
#include <openssl/x509.h>

// OpenSSL's own reader skips a certificate in silence if a byte order mark, an indent or the end of the one
// before stands on its first line. Joining files gives all of these.
namespace retry_proxy::config {
namespace {

// These are as they read once the spaces are gone.
constexpr std::string_view certificate_begins = "-----BEGINCERTIFICATE-----";
constexpr std::string_view certificate_ends = "-----ENDCERTIFICATE-----";

bool is_certificate(std::string_view der) {
  const auto* bytes = reinterpret_cast<const unsigned char*>(der.data());
  X509* certificate = d2i_X509(nullptr, &bytes, static_cast<long>(der.size()));
  const bool is_read = certificate != nullptr;
  X509_free(certificate);
  ERR_clear_error();
  return is_read;
}

std::string from_base64(std::string_view text) {
  std::string bytes(text.size(), '\0');
  const int size =
      EVP_DecodeBlock(reinterpret_cast<unsigned char*>(bytes.data()),
                      reinterpret_cast<const unsigned char*>(text.data()), static_cast<int>(text.size()));
  bytes.resize(std::max(size, 0));
  return bytes;
}

// Drops comments, spaces, line ends, byte order marks and the zeros of UTF-16.
std::string signs_of(std::string_view file) {
  std::string signs;
  bool starts_line = true;
  bool is_comment = false;
  for (const char c : file) {
    if (c == '\n' || c == '\r') starts_line = true;
    if (c <= ' ' || c > '~') continue;
    if (starts_line) is_comment = c == '#';
    starts_line = false;
    if (!is_comment) signs += c;
  }
  return signs;
}

std::string why_none_in(std::string_view file, std::string_view signs) {
  const auto has = [signs](std::string_view part) { return signs.find(part) != std::string_view::npos; };
  if (signs.empty()) return "is empty; put the authorities' certificates in it, in PEM";
  if (has("KEY-----")) return "holds a key and no certificate; name the file of the authority's certificate";
  if (has("REQUEST-----")) return "holds a signing request; name the file of the authority's certificate";
  if (has("TRUSTEDCERTIFICATE-----"))
    return "holds a certificate with trust settings; drop them with: openssl x509 -in FILE";
  if (is_certificate(file)) return "is DER, not PEM; convert it with: openssl x509 -inform der -in FILE";
  return "is not a PEM file of certificates; each must start with -----BEGIN CERTIFICATE-----";
}

}  // namespace

Parsed<std::vector<std::string>> parse_authorities(std::string_view file) {
  const std::string signs = signs_of(file);
  if (signs.find("-----BEGINX509CRL-----") != std::string::npos)
    return "holds a revocation list, which the proxy would not check; take it out";
  std::vector<std::string> certificates;
  for (auto at = signs.find(certificate_begins); at != std::string::npos;
       at = signs.find(certificate_begins, at)) {
    at += certificate_begins.size();
    const auto end = signs.find(certificate_ends, at);
    if (end != std::string::npos) certificates.push_back(from_base64(signs.substr(at, end - at)));
    if (end == std::string::npos || !is_certificate(certificates.back())) {
      return fmt::format("has a certificate that is damaged or cut short, number {}; copy it again",
                         certificates.size() + (end == std::string::npos ? 1 : 0));
    }
  }
  if (certificates.empty()) return why_none_in(file, signs);
  return certificates;
}

}  // namespace retry_proxy::config
