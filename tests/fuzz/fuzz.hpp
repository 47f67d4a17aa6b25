#pragma once

#include <cstdint>
#include <cstdlib>
#include <iostream>
#include <string_view>

namespace retry_proxy::fuzz {

inline std::string_view as_text(const std::uint8_t* data, std::size_t size) {
  return {reinterpret_cast<const char*>(data), size};
}

// Ends the run, so that libFuzzer saves the input.
inline void require(bool holds, std::string_view property) {
  if (holds) return;
  std::cerr << "does not hold: " << property << '\n';
  std::abort();
}

inline void require_same(std::string_view a, std::string_view b, std::string_view property) {
  if (a != b) std::cerr << "one:\n" << a << "\nother:\n" << b << '\n';
  require(a == b, property);
}

inline bool fits_on_a_line(std::string_view text) {
  return text.find_first_of(std::string_view("\r\n\0", 3)) == std::string_view::npos;
}

}  // namespace retry_proxy::fuzz
