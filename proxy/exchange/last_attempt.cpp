#include "proxy/exchange/last_attempt.hpp"

#include <utility>

#include "policies/rare.hpp"
#include "proxy/exchange/attempt.hpp"

namespace retry_proxy {
namespace {

// A small response that was read to its end, with no spare room.
class KeptResponse final : public Answer {
 public:
  explicit KeptResponse(HeldResponse whole) : head_(std::move(whole.head)), body_(std::move(whole.bytes)) {
    if (head_.reason == usual_reason_phrase(head_.status)) head_.reason.clear();
    head_.reason.shrink_to_fit();
    head_.fields.shrink();
    body_.shrink_to_fit();
    if (!whole.trailers.empty()) trailers_.edit() = std::move(whole.trailers);
  }

  ResponseHead& head() override { return head_; }
  const Fields& trailers() const override { return *trailers_; }
  Piece read_body(Pipe*) override {
    if (body_.empty() || std::exchange(is_read_, true)) return {Piece::end};
    return {Piece::data, body_};
  }

 private:
  ResponseHead head_;
  std::string body_;
  Rare<Fields> trailers_;
  bool is_read_ = false;
};

}  // namespace

LastAttempt LastAttempt::of(std::unique_ptr<Attempt> attempt, bool must_wait) {
  if (!attempt->has_response())
    return {.miss = std::make_unique<const Miss>(Miss{attempt->failure(), attempt->client_stalled()})};
  if (!must_wait) return {std::move(attempt)};
  if (!attempt->is_cheap_to_keep()) return {};
  return {std::make_unique<KeptResponse>(attempt->take_response())};
}

}  // namespace retry_proxy
