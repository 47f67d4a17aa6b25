#include "proxy/fleet/store_session.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <chrono>
#include <utility>
#include <vector>

#include "policies/text.hpp"

namespace retry_proxy::fleet {
namespace {

constexpr Duration patience{1'000};
// A store that is this far behind gets no new work until it has caught up.
constexpr Duration longest_lag = 3 * FleetRound::length;
constexpr Duration time_interval{900};
constexpr std::string_view key_lifetime_ms = "2000";
constexpr int reads_of_one_turn = 16;

// This is FNV-1a. Unlike std::hash, it is the same in every build.
std::uint64_t stable_hash(std::string_view text) {
  std::uint64_t hash = 0xcbf29ce484222325;
  for (const unsigned char byte : text) hash = (hash ^ byte) * 0x100000001b3;
  return hash;
}

std::optional<Elapsed> time_in(const StoreReply& reply) {
  // Much later than this, nanoseconds overflow.
  constexpr std::uint64_t latest_second = 8'000'000'000;
  if (reply.texts.size() != 2) return std::nullopt;
  const auto seconds = parse_number<std::uint64_t>(reply.texts[0]);
  const auto microseconds = parse_number<std::uint32_t>(reply.texts[1]);
  if (!seconds || !microseconds || *seconds > latest_second || *microseconds > 999'999) return std::nullopt;
  return std::chrono::seconds(*seconds) + std::chrono::microseconds(*microseconds);
}

// A server that does not know AUTH repeats its arguments, perhaps cut short. So of an answer to that, and of
// any other that holds the password, only the code at its start is shown.
std::string fit_for_log(std::string_view error, bool answers_sign_in, const config::Store& store) {
  constexpr std::size_t longest = 200;
  const auto holds_password = [&store](std::string_view text) {
    return store.password && !store.password->empty() && text.find(*store.password) != std::string_view::npos;
  };
  if (answers_sign_in || holds_password(error))
    error = error.substr(0, error.find_first_not_of("ABCDEFGHIJKLMNOPQRSTUVWXYZ"));
  std::string shown(holds_password(error) ? "" : error.substr(0, longest));
  std::ranges::replace_if(
      shown, [](char letter) { return letter < ' ' || letter > '~' || letter == '"'; }, '?');
  return fmt::format("it {} \"{}\"", answers_sign_in ? "refused the password with" : "answered", shown);
}

}  // namespace

StoreSession::StoreSession(Task& task, std::unique_ptr<Transport> transport, const config::Fleet& settings,
                           FleetMember& member, std::uint64_t member_id)
    : task_(task),
      settings_(settings),
      member_(member),
      member_id_(member_id),
      wire_(std::move(transport)),
      time_asked_at_(task.now()) {
  const config::Store& store = settings.store;
  if (store.password && store.user.empty()) ask(Asked::sign_in, {"AUTH", *store.password});
  if (store.password && !store.user.empty()) ask(Asked::sign_in, {"AUTH", store.user, *store.password});
  if (store.database != 0) ask(Asked::other, {"SELECT", std::to_string(store.database)});
  ask(Asked::time, {"TIME"});
}

std::optional<std::string> StoreSession::poll() {
  if (auto fault = read_replies()) return fault;
  if (clock_.is_known()) keep_rounds();
  wire_.flush();
  if (unanswered_.empty() || !task_.reached_or_wake_at(unanswered_.front().asked_at + patience))
    return std::nullopt;
  // If it was this thread that stalled, the reply is there, and its wake is on the way.
  if (wire_.transport().has_news()) return std::nullopt;
  return "no reply within " + format_duration(patience);
}

void StoreSession::ask(Asked what, std::initializer_list<std::string_view> command, const FleetRound& round) {
  wire_.write(encode_command(command));
  unanswered_.push_back({what, task_.now(), round});
}

std::optional<std::string> StoreSession::read_replies() {
  for (int reads = 0; reads < reads_of_one_turn; ++reads) {
    const IoStatus status = wire_.fill();
    if (status == IoStatus::blocked) return std::nullopt;
    if (status == IoStatus::failed) return wire_.transport().failure().text();
    if (status != IoStatus::ok) return "it closed the connection";
    // The bytes may have come after this run began, and StoreClock needs a time that is surely later.
    task_.loop().exact_now();
    reader_.feed(wire_.input().take());
    while (const auto reply = reader_.next()) {
      if (auto fault = take(*reply)) return fault;
    }
    if (!reader_.fault().empty()) return std::string(reader_.fault());
  }
  task_.wake_later();
  return std::nullopt;
}

std::optional<std::string> StoreSession::take(const StoreReply& reply) {
  const bool answers_sign_in = !unanswered_.empty() && unanswered_.front().what == Asked::sign_in;
  if (reply.error) return fit_for_log(*reply.error, answers_sign_in, settings_.store);
  if (unanswered_.empty()) return "it replied to no command";
  const Question question = unanswered_.front();
  unanswered_.pop_front();
  if (question.what == Asked::time) {
    const auto time = time_in(reply);
    if (!time) return "its reply to TIME is not a time";
    clock_.note(*time, question.asked_at, task_.now());
  } else if (question.what == Asked::bulletins) {
    if (!reply.is_list) return "its reply to HVALS is not a list";
    const std::vector<std::string_view> bulletins(reply.texts.begin(), reply.texts.end());
    member_.read(question.round, bulletins, task_.now());
    has_joined_ = true;
  }
  return std::nullopt;
}

void StoreSession::keep_rounds() {
  const FleetRound round = clock_.round_at(task_.now());
  // The others may have read the round that is under way, so the first post waits for the next.
  if (!last_round_) last_round_ = round.number;
  // A small correction of the clock must not repeat a round, but a jump back must not silence the member.
  const bool is_new = round.number > *last_round_ || round.number < *last_round_ - 1;
  // The question should reach the store at the round's middle, but not before the posts of distant members.
  const Elapsed fetch_after =
      FleetRound::length / 2 - std::min<Elapsed>(clock_.one_way(), FleetRound::length / 8);
  const auto fetch = [this] {
    ask(Asked::bulletins, {"HVALS", key_of(*unfetched_)}, *unfetched_);
    unfetched_.reset();
  };
  if (is_new) {
    if (unfetched_) fetch();
    last_round_ = round.number;
    if (unanswered_.empty() || task_.now() - unanswered_.front().asked_at < longest_lag) post(round);
  }
  if (unfetched_ && task_.reached_or_wake_at(unfetched_->begins + fetch_after)) fetch();
  task_.wake_at(clock_.beginning_of(*last_round_ + 1));
}

void StoreSession::post(const FleetRound& round) {
  if (task_.now() - time_asked_at_ >= time_interval) {
    time_asked_at_ = task_.now();
    ask(Asked::time, {"TIME"});
  }
  // In one transaction, so that no key is ever without its expiry.
  const std::string key = key_of(round);
  ask(Asked::other, {"MULTI"});
  ask(Asked::other, {"HSET", key, fmt::format("{:016x}", member_id_), member_.write(round, task_.now())});
  ask(Asked::other, {"PEXPIRE", key, key_lifetime_ms});
  ask(Asked::other, {"EXEC"});
  unfetched_ = round;
}

std::string StoreSession::key_of(const FleetRound& round) const {
  return fmt::format("retry-proxy:{:016x}:{}", stable_hash(settings_.name), round.number);
}

}  // namespace retry_proxy::fleet
