#include "proxy/tracing/trace.hpp"

#include <sys/random.h>

#include <algorithm>
#include <cassert>

namespace retry_proxy::tracing {
namespace {

// Zero is no id.
void write_id(std::uint64_t id, char* digits) {
  id = std::max<std::uint64_t>(id, 1);
  for (int i = 15; i >= 0; --i, id >>= 4) digits[i] = "0123456789abcdef"[id & 15];
}

// A worker's generator has a seed of 32 bits, so in a large fleet two would in time give the same ids. It
// serves only where the kernel refuses.
std::array<std::uint64_t, 3> fresh_bits(Random& random) {
  std::array<std::uint64_t, 3> bits{};
  if (::getrandom(bits.data(), sizeof bits, GRND_NONBLOCK) == sizeof bits) return bits;
  for (std::uint64_t& word : bits) word = std::uint64_t{random.next()} << 32 | random.next();
  return bits;
}

// AWS's signatures and those of RFC 9421 list the headers that they cover.
bool signs_traceparent(const Fields& request) {
  return request.find("Authorization").value_or("").find(parent_header) != std::string_view::npos ||
         request.find("Signature-Input").value_or("").find(parent_header) != std::string_view::npos;
}

}  // namespace

std::unique_ptr<Trace> Trace::begin(Fields& request, double sample, Random& random) {
  const std::optional<TraceParent> parent = trace_parent_of(request);
  if (parent ? !parent->is_sampled() : random.fraction() >= sample) return nullptr;
  return std::make_unique<Trace>(request, parent, random);
}

Trace::Trace(Fields& request, const std::optional<TraceParent>& parent, Random& random)
    : has_parent_(parent.has_value()) {
  const auto bits = fresh_bits(random);
  own_id_ = bits[0];
  if (parent) {
    std::ranges::copy(parent->trace_id, id_.begin());
    std::ranges::copy(parent->span_id, parent_id_.begin());
    flags_ = parent->flags;
    is_signed_ = signs_traceparent(request);
    return;
  }
  write_id(bits[1], id_.data());
  write_id(bits[2], &id_[16]);
  // Any state belongs to another trace.
  request.remove(state_header);
  request.set(parent_header, header_for(0));
}

void Trace::on_attempt(int key, const config::Route& route) {
  if (stages_.empty() || stages_.back().route != &route) stages_.push_back({key, &route});
}

const config::Route& Trace::route_of(int key) const {
  const auto stage = std::find_if(stages_.rbegin(), stages_.rend(),
                                  [key](const Stage& one) { return one.first_key <= key; });
  assert(stage != stages_.rend());
  return *stage->route;
}

void Trace::mark(Fields& upstream_request, int key) const {
  if (!is_signed_) upstream_request.set(parent_header, header_for(key));
}

SpanId Trace::span_id(int key) const {
  // The step is odd, so no two keys give the same id, and large, so no two ids look alike.
  constexpr std::uint64_t step = 0x9e3779b97f4a7c15;
  SpanId digits{};
  write_id(own_id_ + step * static_cast<std::uint64_t>(key), digits.data());
  return digits;
}

std::string Trace::header_for(int key) const {
  std::string header = "00-00000000000000000000000000000000-0000000000000000-00";
  std::ranges::copy(id_, &header[3]);
  std::ranges::copy(span_id(key), &header[36]);
  header.back() = static_cast<char>('0' + flags_);
  return header;
}

}  // namespace retry_proxy::tracing
