#include "proxy/net/child_process.hpp"

#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>

#include <algorithm>
#include <csignal>
#include <mutex>
#include <set>
#include <system_error>

namespace retry_proxy {
namespace {

// These children are left for their ChildProcess to reap. Reaping one early would free its id, and the
// destructor could then kill a stranger.
std::mutex owned_mutex;
std::set<pid_t> owned;

std::pair<Descriptor, Descriptor> make_pipe() {
  std::array<int, 2> ends{};
  if (::pipe2(ends.data(), O_CLOEXEC) != 0) throw std::system_error(errno, std::generic_category());
  return {Descriptor(ends[0]), Descriptor(ends[1])};
}

std::vector<char*> environment_with(std::vector<std::string>& variables) {
  std::vector<char*> environment;
  environment.reserve(variables.size());
  for (std::string& variable : variables) environment.push_back(variable.data());
  for (char** ours = environ; *ours != nullptr; ++ours) {
    const std::string_view entry = *ours;
    const auto replaces = [&](const std::string& variable) {
      return variable.starts_with(entry.substr(0, entry.find('=') + 1));
    };
    if (std::ranges::none_of(variables, replaces)) environment.push_back(*ours);
  }
  environment.push_back(nullptr);
  return environment;
}

pid_t spawn(const std::string& command, char* const* environment, int input, int output) {
  posix_spawn_file_actions_t files;
  posix_spawn_file_actions_init(&files);
  posix_spawn_file_actions_adddup2(&files, input, STDIN_FILENO);
  posix_spawn_file_actions_adddup2(&files, output, STDOUT_FILENO);
  posix_spawn_file_actions_addclosefrom_np(&files, STDERR_FILENO + 1);

  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  sigset_t all;
  sigfillset(&all);
  posix_spawnattr_setsigdefault(&attributes, &all);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP | POSIX_SPAWN_SETSIGDEF);

  const std::array<const char*, 4> arguments{"sh", "-c", command.c_str(), nullptr};
  pid_t pid = 0;
  const int error = posix_spawn(&pid, "/bin/sh", &files, &attributes,
                                const_cast<char* const*>(arguments.data()), environment);
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&files);
  if (error != 0) throw std::system_error(error, std::generic_category(), "/bin/sh");
  return pid;
}

}  // namespace

ChildProcess::ChildProcess(EventLoop& loop, Task& task, const std::string& command,
                           std::vector<std::string> variables) {
  auto [its_input, to_child] = make_pipe();
  auto [from_child, its_output] = make_pipe();
  ::fcntl(to_child.get(), F_SETFL, O_NONBLOCK);
  ::fcntl(from_child.get(), F_SETFL, O_NONBLOCK);
  input_.emplace(loop.watches(), std::move(to_child)).set_task(&task);
  output_.emplace(loop.watches(), std::move(from_child)).set_task(&task);

  const std::lock_guard lock(owned_mutex);
  pid_ = spawn(command, environment_with(variables).data(), its_input.get(), its_output.get());
  owned.insert(pid_);
}

ChildProcess::~ChildProcess() {
  ::kill(-pid_, SIGKILL);
  ::kill(pid_, SIGKILL);  // it may have left its group
  while (::waitpid(pid_, nullptr, 0) < 0 && errno == EINTR) continue;
  const std::lock_guard lock(owned_mutex);
  owned.erase(pid_);
}

Io ChildProcess::write(std::string_view bytes) {
  return input_->outcome_or_wait(::write(input_->fd(), bytes.data(), bytes.size()), Direction::write);
}

Io ChildProcess::read(std::span<char> into) {
  return output_->outcome_or_wait(::read(output_->fd(), into.data(), into.size()), Direction::read);
}

std::optional<int> ChildProcess::exit_status() const {
  siginfo_t info{};
  ::waitid(P_PID, pid_, &info, WEXITED | WNOHANG | WNOWAIT);
  if (info.si_pid == 0) return std::nullopt;
  return info.si_code == CLD_EXITED ? info.si_status : 128 + info.si_status;
}

void ChildProcess::reap_orphans() {
  const std::lock_guard lock(owned_mutex);
  while (true) {
    siginfo_t info{};
    ::waitid(P_ALL, 0, &info, WEXITED | WNOHANG | WNOWAIT);
    if (info.si_pid == 0 || owned.contains(info.si_pid)) return;
    ::waitpid(info.si_pid, nullptr, 0);
  }
}

}  // namespace retry_proxy
