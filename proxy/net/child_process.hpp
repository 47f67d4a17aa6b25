#pragma once

#include <sys/types.h>

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "proxy/net/event_loop.hpp"
#include "proxy/net/transport.hpp"

namespace retry_proxy {

// A running shell command, with pipes to its standard input and output that wake the task. Destroying it
// kills its whole process group and reaps it, so no command outlives its request.
class ChildProcess {
 public:
  // `variables` are "NAME=value" and replace ours of the same name. Throws std::system_error.
  ChildProcess(EventLoop& loop, Task& task, const std::string& command, std::vector<std::string> variables);
  ~ChildProcess();

  Io write(std::string_view bytes);
  void close_input() { input_.reset(); }
  Io read(std::span<char> into);
  // Returns the status as a shell would report it, or nothing while the command runs. The exit wakes no task,
  // so the caller must ask again later.
  std::optional<int> exit_status() const;

  // Reaps the orphans that the proxy inherits when it is process 1 of a container.
  static void reap_orphans();

 private:
  std::optional<Watch> input_;
  std::optional<Watch> output_;
  pid_t pid_ = 0;
};

}  // namespace retry_proxy
