#include "proxy/status/page.hpp"

#include <fmt/core.h>

#include <random>

namespace retry_proxy::status {

// The build joins the files in page/ into this.
extern const char* const page_text;

Reply page_reply() {
  std::random_device entropy;
  const std::string nonce =
      fmt::format("{:08x}{:08x}{:08x}{:08x}", entropy(), entropy(), entropy(), entropy());
  constexpr std::string_view gap = "%NONCE%";
  std::string page = page_text;
  for (auto at = page.find(gap); at != std::string::npos; at = page.find(gap, at))
    page.replace(at, gap.size(), nonce);

  Reply reply = make_reply(200, "text/html; charset=utf-8", std::move(page));
  reply.head.fields.add("Content-Security-Policy",
                        fmt::format("default-src 'none'; script-src 'nonce-{0}'; style-src 'nonce-{0}'; "
                                    "connect-src 'self'; img-src data:; base-uri 'none'; form-action 'none'; "
                                    "require-trusted-types-for 'script'",
                                    nonce));
  return reply;
}

}  // namespace retry_proxy::status
