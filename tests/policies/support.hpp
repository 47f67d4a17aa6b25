#pragma once

#include <doctest/doctest.h>

#include <string>
#include <utility>
#include <vector>

#include "policies/backoff.hpp"
#include "policies/circuit.hpp"
#include "policies/outcome.hpp"
#include "policies/random.hpp"
#include "policies/text.hpp"

template <>
struct doctest::StringMaker<retry_proxy::Duration> {
  static String convert(retry_proxy::Duration duration) { return toString(duration.count()) + "ms"; }
};

namespace retry_proxy::test {

using namespace std::chrono_literals;

using Headers = std::vector<std::pair<std::string, std::string>>;

inline Evidence response(int status, Headers headers = {}, std::string_view body = {}) {
  Evidence evidence{.status = status, .reason_phrase = "Reason", .body = body};
  evidence.headers = [headers = std::move(headers)](std::string_view wanted) {
    std::vector<std::string_view> values;
    for (const auto& [name, value] : headers) {
      if (iequals(name, wanted)) values.emplace_back(value);
    }
    return values;
  };
  return evidence;
}

inline bool coin(Random& random) { return random.below(2) == 0; }
inline int from_to(Random& random, int low, int high) {
  return low + static_cast<int>(random.below(high - low + 1));
}

inline Backoff any_backoff(Random& random) {
  return {.curve = static_cast<Curve>(random.below(5)),
          .initial_delay = random.between(0ms, 2s),
          .max_delay = random.between(0ms, 20s),
          .increment = random.between(0ms, 2s),
          .base = 1 + 3 * random.fraction(),
          .delays = {random.between(0ms, 30s), random.between(0ms, 30s)},
          .jitter = static_cast<Jitter>(random.below(5)),
          .jitter_factor = random.fraction()};
}

// A circuit on a fake clock, with requests known by number.
class CircuitBench {
 public:
  explicit CircuitBench(const CircuitSettings& settings) : circuit(settings) {}

  Admission admit(int number, bool resendable = true) {
    Applicant& applicant =
        applicants_.try_emplace(number, Applicant{id_of(number), resendable}).first->second;
    const Admission admission = circuit.admit(applicant, now);
    permits_[number] = admission.permit;
    return admission;
  }
  bool granted(int number) { return admit(number).kind == Admission::Kind::granted; }
  bool held(int number, bool resendable = true) {
    return admit(number, resendable).kind == Admission::Kind::held;
  }
  bool rejected(int number) { return admit(number).kind == Admission::Kind::rejected; }

  // Returns whether the failure was free.
  bool fail(int number, std::optional<Duration> hint = {}) {
    ++applicants_.at(number).failures;
    return report(number, {AttemptReport::Kind::failure, hint});
  }
  void succeed(int number) { report(number, {AttemptReport::Kind::success}); }
  void abandon(int number) { report(number, {AttemptReport::Kind::abandoned}); }
  void leave(int number) { circuit.leave(applicants_.at(number).id); }

  // Fails this many requests, numbered from 9000, one after another.
  void fail_others(int count) {
    for (int i = 0; i < count; ++i) {
      REQUIRE(granted(next_other_));
      fail(next_other_++);
    }
  }

  std::vector<int> release() {
    std::vector<int> numbers;
    for (const Release& release : circuit.release(now)) {
      numbers.push_back(static_cast<int>(release.id.tiebreak));
      permits_[numbers.back()] = release.permit.value();
    }
    return numbers;
  }

  CircuitState state() const { return circuit.state(now); }

  Circuit circuit;
  TimePoint now{1h};

 private:
  RequestId id_of(int number) const { return {now, static_cast<std::uintptr_t>(number)}; }
  bool report(int number, const AttemptReport& result) {
    return circuit.report(permits_.at(number), applicants_.at(number).id, result, now);
  }

  std::map<int, Applicant> applicants_;
  std::map<int, Permit> permits_;
  int next_other_ = 9000;
};

}  // namespace retry_proxy::test
