#pragma once

#include <algorithm>
#include <cstdlib>
#include <iostream>
#include <map>
#include <string_view>

namespace retry_proxy::fuzz {

using Check = void (*)(std::string_view input);

// The fuzzers by name, which is also that of their folder of starting inputs.
inline std::map<std::string_view, Check>& fuzzers() {
  static std::map<std::string_view, Check> all;
  return all;
}

// Each fuzzer's file defines one of these, in a namespace of its own, since all are compiled as one unit.
struct Fuzzer {
  Fuzzer(std::string_view name, Check check) { fuzzers().emplace(name, check); }
};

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

inline bool is_printable(std::string_view text) {
  return std::ranges::all_of(text, [](char c) { return c >= ' ' && c <= '~'; });
}

}  // namespace retry_proxy::fuzz
