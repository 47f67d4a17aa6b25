#include "proxy/exchange/held_response.hpp"

#include "policies/retry/retry_after.hpp"
#include "proxy/exchange/inspection.hpp"

namespace retry_proxy {
namespace {

constexpr std::uint64_t most_held_whole = 64 << 10;
// An error's body that stops coming is judged by what there is of it.
constexpr Duration patience_with_error_body{2'000};

}  // namespace

bool HeldResponse::read_available(Task& task, UpstreamStream& stream) {
  while (!ended && bytes.size() <= most_held_whole) {
    const Piece piece = stream.read_body(nullptr);
    if (piece.kind == Piece::pending || piece.kind == Piece::broken) return piece.kind == Piece::pending;
    last_heard = task.now();
    bytes += piece.bytes;
    ended = piece.kind == Piece::end;
    if (ended && !stream.trailers().empty()) trailers = stream.trailers();
  }
  return true;
}

HeldResponse::State HeldResponse::fill(Task& task, UpstreamStream& stream, const Terms& terms) {
  if (head.status == 101) return State::enough;
  ended = ended || !head.has_body;
  const bool is_error = head.status >= 400;
  const bool wants_whole = head.content_length && *head.content_length <= most_held_whole;
  const bool is_searched = is_judged_by_body(terms.policy);
  const bool awaits_grpc_status = terms.grpc_patience && !is_error;
  if (!wants_whole && !is_searched && !awaits_grpc_status && !is_error) return State::enough;

  // An error's body is read even if nothing needs it: having all of it frees the connection for the retry.
  const bool intact = read_available(task, stream);
  if (ended || bytes.size() > most_held_whole) return State::enough;
  if (!wants_whole) {
    if (is_error) {
      const Duration patience = std::min(patience_with_error_body, terms.idle.value_or(longest_duration));
      return intact && is_searched && !task.reached_or_wake_at(last_heard + patience) ? State::wants_more
                                                                                      : State::enough;
    }
    if (awaits_grpc_status &&
        (!bytes.empty() || task.reached_or_wake_at(head_arrived + *terms.grpc_patience))) {
      return State::enough;
    }
    if (is_searched && (bytes.size() >= inspected_size || shows_first_event())) return State::enough;
  }
  if (!intact) return State::cut;
  return task.reached_or_wake_at(expiry(last_heard, terms.idle)) ? State::stalled : State::wants_more;
}

bool HeldResponse::shows_first_event() const {
  return first_event_end(head, decoded_start(head, bytes)).has_value();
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
  if (is_judged_by_body(policy)) {
    text = decoded_start(head, bytes, is_decoded);
    if (head.status < 400) text.resize(first_event_end(head, text).value_or(text.size()));
  }
  Evidence evidence = evidence_of_head();
  evidence.body = text;
  return evidence;
}

}  // namespace retry_proxy
