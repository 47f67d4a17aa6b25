#pragma once

#include "proxy/exchange/context.hpp"
#include "proxy/exchange/last_attempt.hpp"

namespace retry_proxy {

// A run of the command that a route's on_failure names. Destroying it kills the command.
class CommandFallback {
 public:
  virtual ~CommandFallback() = default;
  // True once it has answered or failed.
  virtual bool poll() = 0;

  std::unique_ptr<Answer> answer;  // null if it failed
  std::string error;
  TimePoint began;
};

// The command is told why the attempts stopped, and how the last one ended if that is still known.
std::unique_ptr<CommandFallback> make_command_fallback(Context& context, Stop stop, const LastAttempt& last);

}  // namespace retry_proxy
