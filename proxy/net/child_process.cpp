#include "proxy/net/child_process.hpp"

#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>

#include <algorithm>
#include <atomic>
#include <csignal>
#include <map>
#include <system_error>

#include "proxy/net/background_thread.hpp"

namespace retry_proxy {

// What a ChildProcess shares with the thread that starts and reaps it.
struct ChildProcess::Life {
  // Each side sets one of these two and then reads the other, so at least one of them does the killing.
  std::atomic<pid_t> pid{0};
  std::atomic<bool> is_unwanted{false};
  // Reaping sooner would free its id, and the destructor could then kill a stranger.
  std::atomic<bool> may_be_reaped{false};
  std::atomic<int> start_error{0};
  std::shared_ptr<void> kept;
  Descriptor input;
  Descriptor output;
};

namespace {

struct Nursery {
  BackgroundThread thread;
  std::map<pid_t, std::shared_ptr<ChildProcess::Life>> children;  // only the thread touches these
};

// It is never destroyed, since its thread may outlive main().
Nursery& nursery() {
  static auto* const only = new Nursery;
  return *only;
}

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

// Returns zero or an errno value.
int spawn(pid_t& pid, const std::string& command, char* const* environment, int input, int output) {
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
  const int error = posix_spawn(&pid, "/bin/sh", &files, &attributes,
                                const_cast<char* const*>(arguments.data()), environment);
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&files);
  return error;
}

void kill_with_group(pid_t pid) {
  if (pid == 0) return;
  ::kill(-pid, SIGKILL);
  ::kill(pid, SIGKILL);  // it may have left its group
}

void start_child(const std::shared_ptr<ChildProcess::Life>& life, const std::string& command,
                 std::vector<std::string>& variables) {
  const Descriptor input = std::move(life->input);
  const Descriptor output = std::move(life->output);
  if (life->is_unwanted) return;
  pid_t pid = 0;
  life->start_error = spawn(pid, command, environment_with(variables).data(), input.get(), output.get());
  if (life->start_error != 0) return;
  nursery().children[pid] = life;
  life->pid = pid;
  if (life->is_unwanted) kill_with_group(pid);
}

void reap_children() {
  auto& children = nursery().children;
  std::erase_if(children, [](const auto& child) {
    return child.second->may_be_reaped && ::waitpid(child.first, nullptr, WNOHANG) != 0;
  });
  while (true) {
    siginfo_t info{};
    ::waitid(P_ALL, 0, &info, WEXITED | WNOHANG | WNOWAIT);
    if (info.si_pid == 0 || children.contains(info.si_pid)) return;
    ::waitpid(info.si_pid, nullptr, 0);
  }
}

}  // namespace

ChildProcess::ChildProcess(EventLoop& loop, Task& task, const std::string& command,
                           std::vector<std::string> variables)
    : life_(std::make_shared<Life>()) {
  auto [its_input, to_child] = make_pipe();
  auto [from_child, its_output] = make_pipe();
  ::fcntl(to_child.get(), F_SETFL, O_NONBLOCK);
  ::fcntl(from_child.get(), F_SETFL, O_NONBLOCK);
  input_.emplace(loop.watches(), std::move(to_child)).set_task(&task);
  output_.emplace(loop.watches(), std::move(from_child)).set_task(&task);

  life_->input = std::move(its_input);
  life_->output = std::move(its_output);
  const bool posted =
      nursery().thread.post([life = life_, command, variables = std::move(variables)]() mutable {
        start_child(life, command, variables);
      });
  if (!posted) throw std::system_error(EAGAIN, std::generic_category(), "thread");
}

ChildProcess::~ChildProcess() {
  life_->is_unwanted = true;
  kill_with_group(life_->pid);
  life_->may_be_reaped = true;
  // One that has yet to die is reaped on its SIGCHLD.
  reap_orphans();
}

Io ChildProcess::write(std::string_view bytes) {
  return input_->outcome_or_wait(::write(input_->fd(), bytes.data(), bytes.size()), Direction::write);
}

Io ChildProcess::read(std::span<char> into) {
  return output_->outcome_or_wait(::read(output_->fd(), into.data(), into.size()), Direction::read);
}

std::optional<int> ChildProcess::exit_status() const {
  if (life_->start_error != 0)
    throw std::system_error(life_->start_error, std::generic_category(), "/bin/sh");
  if (life_->pid == 0) return std::nullopt;
  siginfo_t info{};
  ::waitid(P_PID, life_->pid, &info, WEXITED | WNOHANG | WNOWAIT);
  if (info.si_pid == 0) return std::nullopt;
  return info.si_code == CLD_EXITED ? info.si_status : 128 + info.si_status;
}

void ChildProcess::keep_until_gone(std::shared_ptr<void> thing) { life_->kept = std::move(thing); }

void ChildProcess::reap_orphans() {
  // While the thread waits for a slow start, one such job is enough.
  static std::atomic<bool> is_due{false};
  if (is_due.exchange(true)) return;
  const bool posted = nursery().thread.post([] {
    is_due = false;
    reap_children();
  });
  if (!posted) is_due = false;
}

}  // namespace retry_proxy
