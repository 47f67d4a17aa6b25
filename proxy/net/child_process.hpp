#pragma once

#include <sys/types.h>

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "proxy/net/event_loop.hpp"
#include "proxy/net/transport.hpp"

namespace retry_proxy {

// A shell command with pipes to its standard input and output. Destroying it kills and reaps its whole group.
class ChildProcess {
 public:
  // `variables` are "NAME=value" and replace ours of the same name. Throws std::system_error.
  ChildProcess(EventLoop& loop, Task& task, const std::string& command, std::vector<std::string> variables);
  ~ChildProcess();

  Io write(std::string_view bytes);
  void close_input() { input_.reset(); }
  Io read(std::span<char> into);
  // As a shell would report it, or nothing while the command runs. Wakes nobody.
  std::optional<int> exit_status() const;

  // Reaps the orphans that process 1 inherits.
  static void reap_orphans();

 private:
  std::optional<Watch> input_;
  std::optional<Watch> output_;
  pid_t pid_ = 0;
};

}  // namespace retry_proxy
