#include "policies/pattern.hpp"

#include <re2/re2.h>

namespace retry_proxy {

Pattern::Pattern(const std::string& source) : compiled_(std::make_shared<RE2>(source, RE2::Quiet)) {}

const std::string& Pattern::error() const { return compiled_->error(); }

const std::string& Pattern::source() const { return compiled_->pattern(); }

bool Pattern::found_in(std::string_view text) const {
  return RE2::PartialMatch({text.data(), text.size()}, *compiled_);
}

}  // namespace retry_proxy
