#include "policies/random.hpp"

#include <bit>
#include <limits>

namespace retry_proxy {
namespace {

std::uint32_t splitmix32(std::uint32_t& seed) {
  std::uint32_t mixed = seed += 0x9e3779b9;
  mixed = (mixed ^ (mixed >> 16)) * 0x21f0aaad;
  mixed = (mixed ^ (mixed >> 15)) * 0x735a2d97;
  return mixed ^ (mixed >> 15);
}

// Redraws the few lowest values, which would make the low results likelier than the rest.
template <class Word, class Source>
Word unbiased_below(Word bound, Source draw) {
  const Word uneven = (Word{0} - bound) % bound;
  Word value = draw();
  while (value < uneven) value = draw();
  return value % bound;
}

}  // namespace

Random::Random(std::uint32_t seed) {
  for (auto& word : state_) word = splitmix32(seed);
}

std::uint32_t Random::next() {
  auto& [a, b, c, d] = state_;
  const std::uint32_t result = std::rotl(b * 5, 7) * 9;
  const std::uint32_t shifted = b << 9;
  c ^= a;
  d ^= b;
  b ^= c;
  a ^= d;
  c ^= shifted;
  d = std::rotl(d, 11);
  return result;
}

double Random::fraction() { return next() * 0x1p-32; }

std::uint64_t Random::below(std::uint64_t bound) {
  if (bound == 0) return 0;
  if (bound <= std::numeric_limits<std::uint32_t>::max()) {
    return unbiased_below(static_cast<std::uint32_t>(bound), [this] { return next(); });
  }
  return unbiased_below(bound, [this] {
    const std::uint64_t high = next();
    return high << 32 | next();
  });
}

Duration Random::between(Duration low, Duration high) {
  if (high <= low) return low;
  return low + Duration{static_cast<Duration::rep>(below((high - low).count() + 1))};
}

}  // namespace retry_proxy
