#pragma once

#include "proxy/exchange/answer.hpp"

namespace retry_proxy {

class Attempt;

// What is kept of the attempt that ended a race: its response, or why it got none. It is empty before any
// attempt, and where a response was too dear to keep through a wait.
struct LastAttempt {
  struct Miss {
    Failure failure;
    bool client_stalled = false;
  };

  // With `must_wait` it keeps only what the client could be given, as thousands may wait at once.
  static LastAttempt of(std::unique_ptr<Attempt> attempt, bool must_wait);

  bool is_empty() const { return !response && !miss; }

  std::unique_ptr<Answer> response;
  std::unique_ptr<const Miss> miss;
};

}  // namespace retry_proxy
