#include "proxy/exchange/held_response.hpp"

#include "policies/retry/matcher.hpp"
#include "policies/retry/retry_after.hpp"
#include "proxy/exchange/inspection.hpp"

namespace retry_proxy {
namespace {

// An error's body that stops coming is judged by what there is of it.
constexpr Duration patience_with_error_body{2'000};
// A client that is sent no heartbeats takes its connection for dead.
constexpr Duration longest_hold_for_pattern{5'000};

using Finding = StreamWatch::Finding;

}  // namespace

bool HeldResponse::read_available(Task& task, UpstreamStream& stream) {
  while (!ended && has_room()) {
    const Piece piece = stream.read_body(nullptr);
    if (piece.kind == Piece::pending || piece.kind == Piece::broken) return piece.kind == Piece::pending;
    last_heard = task.now();
    bytes += piece.bytes;
    ended = piece.kind == Piece::end;
    if (ended && !stream.trailers().empty()) trailers = stream.trailers();
    if (watch_) ended ? watch_->take_end(!head.ends_at_close) : watch_->take(piece.bytes);
  }
  return true;
}

bool HeldResponse::has_room() const {
  // What follows an error event is read too, as having all of it frees the connection for the retry.
  if (watch_ && watch_->finding() != Finding::error) return watch_->finding() == Finding::none_yet;
  return bytes.size() <= most_held_whole;
}

std::unique_ptr<StreamWatch> HeldResponse::make_watch(const RetryPolicy& policy) const {
  // A 206, such as the rest of a resumed download, may begin in the middle of an event.
  if (!policy.stream || head.status / 100 != 2 || head.status == 206) return nullptr;
  const std::optional<EventFormat> format = event_format_of(head);
  const std::optional<Coding> coding = coding_of(head);
  if (!format || !coding) return nullptr;
  return std::make_unique<StreamWatch>(*policy.stream, *format, is_given ? Coding::identity : *coding);
}

HeldResponse::State HeldResponse::fill_to_content(Task& task, UpstreamStream& stream, const Terms& terms) {
  const bool had_seen_data = watch_->has_seen_data();
  const bool intact = read_available(task, stream);
  if (watch_->finding() == Finding::cut) return State::ended_early;
  if (watch_->finding() != Finding::none_yet) return State::enough;
  // An item of retry_on or fail_over_on that takes the first event need not wait for content.
  if (!had_seen_data && watch_->has_seen_data() && is_judged_by_body(terms.policy)) {
    std::string text;
    const Evidence first = evidence(terms.policy, text);
    if (find_retry_on(terms.policy, first) != nullptr || find_fail_over_on(terms.policy, first) != nullptr)
      return State::enough;
  }
  if (!intact) return State::cut;
  if (task.reached_or_wake_at(expiry(head_arrived, watch_->timeout()))) return State::content_overdue;
  return task.reached_or_wake_at(expiry(last_heard, terms.idle)) ? State::stalled : State::wants_more;
}

HeldResponse::State HeldResponse::fill(Task& task, UpstreamStream& stream, const Terms& terms) {
  if (head.status == 101) return State::enough;
  ended = ended || !head.has_body;
  if (terms.policy.stream && !watch_ && !ended) watch_ = make_watch(terms.policy);
  if (watch_) return fill_to_content(task, stream, terms);
  const bool is_error = head.status >= 400;
  const bool wants_whole = head.content_length && *head.content_length <= most_held_whole;
  const bool is_searched = !wants_whole && is_judged_by_body(terms.policy);
  const bool awaits_grpc_status = terms.grpc_patience && !is_error;
  if (!wants_whole && !is_searched && !awaits_grpc_status && !is_error) return State::enough;

  // An error's body is read even if nothing needs it: having all of it frees the connection for the retry.
  const bool intact = read_available(task, stream);
  if (ended || bytes.size() > most_held_whole) return State::enough;
  if (!wants_whole) {
    if (is_error) {
      const Duration patience = std::min(patience_with_error_body, terms.idle.value_or(longest_duration));
      const TimePoint limit = std::min(last_heard + patience, head_arrived + longest_hold_for_pattern);
      return intact && is_searched && !task.reached_or_wake_at(limit) ? State::wants_more : State::enough;
    }
    if (awaits_grpc_status &&
        (!bytes.empty() || task.reached_or_wake_at(head_arrived + *terms.grpc_patience))) {
      return State::enough;
    }
    if (is_searched && (bytes.size() >= inspected_size || shows_first_event())) return State::enough;
    if (is_searched && intact && hides_heartbeats(task)) return State::enough;
  }
  if (!intact) return State::cut;
  return task.reached_or_wake_at(expiry(last_heard, terms.idle)) ? State::stalled : State::wants_more;
}

bool HeldResponse::shows_first_event() const {
  return event_format_of(head) && first_event_end(head, decoded_start(head, bytes));
}

bool HeldResponse::hides_heartbeats(Task& task) const {
  return task.reached_or_wake_at(head_arrived + longest_hold_for_pattern) &&
         (event_format_of(head) || is_padding(head, bytes));
}

std::optional<int> HeldResponse::grpc_status() const {
  if (!is_grpc) return std::nullopt;
  // After a message, a status is the end of an answer and no longer a refusal.
  const auto status = (bytes.empty() && !trailers.empty() ? trailers : head.fields).find("grpc-status");
  return status ? parse_number<int>(*status) : std::nullopt;
}

Evidence HeldResponse::evidence_of_head() const {
  return {.status = head.status,
          .reason_phrase = head.reason_phrase(),
          .grpc_status = grpc_status(),
          .headers = [this](std::string_view name) {
            const bool in_trailers = is_grpc && trailers.contains(name);
            return (in_trailers ? trailers : head.fields).find_all(name);
          }};
}

bool HeldResponse::is_judged_by_body(const RetryPolicy& policy) const {
  return needs_body(policy, head.status) || (head.status >= 400 && body_may_hold_hint(evidence_of_head()));
}

Evidence HeldResponse::evidence(const RetryPolicy& policy, std::string& text) const {
  const std::unique_ptr<StreamWatch> rehearsal = is_given ? make_watch(policy) : nullptr;
  if (rehearsal) {
    rehearsal->take(bytes);
    rehearsal->take_end(true);
  }
  const StreamWatch* watch = is_given ? rehearsal.get() : watch_.get();
  const Finding finding = watch != nullptr ? watch->finding() : Finding::none_yet;
  if (finding == Finding::cut) return {.fault = Fault::closed_early, .stream_failed = true};
  if (finding == Finding::error) {
    text = watch->error();
  } else if (is_judged_by_body(policy)) {
    text = decoded_start(head, bytes, is_given);
    if (head.status < 400) text.resize(first_event_end(head, text).value_or(text.size()));
  }
  Evidence evidence = evidence_of_head();
  evidence.body = text;
  evidence.stream_failed = finding == Finding::error;
  return evidence;
}

}  // namespace retry_proxy
