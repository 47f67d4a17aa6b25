#include "proxy/exchange/command_fallback.hpp"

#include <atomic>
#include <system_error>

#include "proxy/net/child_process.hpp"

namespace retry_proxy {
namespace {

constexpr Duration time_limit{10'000};
constexpr std::size_t most_output = 8 << 20;
constexpr int most_running = 8;
constexpr int most_queued = 256;
// Neither a free turn nor a child's exit wakes the task.
constexpr Duration poll_interval{5};
constexpr std::size_t read_size = 64 << 10;

// One of a limited number of places, shared by all workers.
class Turn {
 public:
  Turn(std::atomic<int>& taken, int limit) : taken_(taken), granted_(taken.fetch_add(1) < limit) {}
  ~Turn() { --taken_; }
  bool granted() const { return granted_; }

 private:
  std::atomic<int>& taken_;
  bool granted_;
};

std::atomic<int> admitted;
std::atomic<int> running;

std::vector<std::string> variables_of(const Context& context, Stop stop, const LastAttempt& last) {
  const RequestHead& request = context.request;
  const std::string_view query = std::string_view(request.target).substr(request.path().size());
  std::vector<std::string> variables;
  const auto set = [&](std::string_view name, std::string_view value) {
    variables.push_back(std::string("RETRY_PROXY_").append(name).append("=").append(value));
  };
  set("METHOD", request.method);
  set("PATH", request.path());
  set("QUERY", query.substr(query.empty() ? 0 : 1));
  set("HOST", request.authority);
  set("CONTENT_TYPE", request.fields.find("Content-Type").value_or(""));
  set("ROUTE", context.route().name);
  set("ATTEMPTS", std::to_string(context.observer.record().attempts));
  set("STOP", name_of(stop));
  set("STATUS", last.response ? std::to_string(last.response->head().status) : "");
  set("ERROR", last.miss ? describe(last.miss->failure.fault) : "");
  return variables;
}

class CommandRun final : public CommandFallback {
 public:
  CommandRun(Context& context, const std::string& command, std::vector<std::string> variables)
      : context_(context),
        command_(command),
        variables_(std::move(variables)),
        input_(context.body),
        deadline_(context.task.now() + time_limit) {}

  bool poll() override {
    if (!admission_.granted()) return fail("too many commands are waiting");
    if (context_.task.reached_or_wake_at(deadline_)) return fail("the command did not finish within 10s");
    try {
      if (!child_ && !start()) return poll_soon();
      if (!feed_input()) return fail("the request's body could not be read");
      return collect_output();
    } catch (const std::system_error& failed) {
      return fail(failed.what());
    }
  }

 private:
  bool start() {
    auto turn = std::make_shared<Turn>(running, most_running);
    if (!turn->granted()) return false;
    child_ = context_.surroundings.spawn(context_.task, command_, std::move(variables_));
    // Commands that are slow to die would otherwise pile up.
    child_->keep_until_gone(std::move(turn));
    return true;
  }

  bool feed_input() {
    while (input_open_) {
      if (unsent_.empty()) {
        const Piece piece = input_.read_body(nullptr);
        if (piece.kind == Piece::pending || piece.kind == Piece::broken) return piece.kind == Piece::pending;
        unsent_ = piece.bytes;
      }
      const Io io = unsent_.empty() ? Io{IoStatus::end} : child_->write(unsent_);
      if (io.status == IoStatus::blocked) break;
      unsent_.erase(0, io.bytes);
      // A command need not read its input.
      input_open_ = io.status == IoStatus::ok;
      if (!input_open_) child_->close_input();
    }
    return true;
  }

  bool collect_output() {
    Io io;
    while (io.status == IoStatus::ok) {
      const std::size_t size = output_.size();
      if (size > most_output) return fail("the command wrote more than 8 MiB");
      output_.resize(size + read_size);
      io = child_->read({&output_[size], read_size});
      output_.resize(size + io.bytes);
    }
    if (io.status == IoStatus::blocked) return false;
    const std::optional<int> status = child_->exit_status();
    if (!status) return poll_soon();
    if (*status != 0) return fail("the command exited with status " + std::to_string(*status));
    answer = std::make_unique<LocalAnswer>(make_reply(200, "", std::move(output_)));
    return true;
  }

  bool poll_soon() { return context_.task.reached_or_wake_at(context_.task.now() + poll_interval); }

  bool fail(std::string why) {
    error = std::move(why);
    return true;
  }

  Context& context_;
  const std::string& command_;
  std::vector<std::string> variables_;
  ReplayBody::Cursor input_;
  TimePoint deadline_;
  Turn admission_{admitted, most_running + most_queued};
  std::unique_ptr<ChildProcess> child_;
  std::string unsent_;
  std::string output_;
  bool input_open_ = true;
};

}  // namespace

std::unique_ptr<CommandFallback> make_command_fallback(Context& context, Stop stop, const LastAttempt& last) {
  const auto& fallback = std::get<config::FallbackCommand>(context.route().on_failure);
  return std::make_unique<CommandRun>(context, fallback.command, variables_of(context, stop, last));
}

}  // namespace retry_proxy
