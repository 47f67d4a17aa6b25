#pragma once

#include <memory>
#include <string>
#include <string_view>

namespace re2 {
class RE2;
}

namespace retry_proxy {

// A compiled RE2 expression: linear time, cheap to copy, safe to share between threads.
class Pattern {
 public:
  explicit Pattern(const std::string& source);

  // Why the source is not a valid expression; empty if it is.
  const std::string& error() const;
  const std::string& source() const;
  bool found_in(std::string_view text) const;

 private:
  std::shared_ptr<const re2::RE2> compiled_;
};

}  // namespace retry_proxy
