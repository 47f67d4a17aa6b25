#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "proxy/net/event_loop.hpp"
#include "proxy/net/transport.hpp"

namespace retry_proxy {

// A running shell command, with pipes to its standard input and output that wake the task. Destroying it
// kills its whole process group, so no command outlives its request. It is started and reaped on another
// thread, because either can take long.
class ChildProcess {
 public:
  // `variables` are "NAME=value" and replace ours of the same name. Throws std::system_error.
  ChildProcess(EventLoop& loop, Task& task, const std::string& command, std::vector<std::string> variables);
  ~ChildProcess();

  Io write(std::string_view bytes);
  void close_input() { input_.reset(); }
  Io read(std::span<char> into);
  // Returns the status as a shell would report it, or nothing while the command runs. The exit wakes no task,
  // so the caller must ask again later. Throws std::system_error if it could not be started.
  std::optional<int> exit_status() const;
  // Keeps this until the process is gone, which may be long after it was killed.
  void keep_until_gone(std::shared_ptr<void> thing);

  // Reaps the commands that were killed, and the orphans that the proxy inherits when it is process 1 of a
  // container.
  static void reap_orphans();

  struct Life;

 private:
  std::optional<Watch> input_;
  std::optional<Watch> output_;
  std::shared_ptr<Life> life_;
};

}  // namespace retry_proxy
