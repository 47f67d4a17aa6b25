#include "proxy/exchange/last_attempt.hpp"

#include <utility>

#include "policies/rare.hpp"
#include "proxy/exchange/attempt.hpp"

namespace retry_proxy {
namespace {

// A small response that was read to its end. Most are never given, so it stays packed until it is asked for.
class KeptResponse final : public Answer {
 public:
  explicit KeptResponse(HeldResponse whole) {
    ResponseHead& head = whole.head;
    fields_ = std::move(head.fields);
    fields_.shrink();
    body_ = std::move(whole.bytes);
    body_.shrink_to_fit();
    content_length_ = head.content_length;
    status_ = head.status;
    has_body_ = head.has_body;
    ends_at_close_ = head.ends_at_close;
    if (head.reason_phrase() != usual_reason_phrase(head.status)) rest_.edit().head.reason = head.reason;
    if (!head.upgrade.empty()) rest_.edit().head.upgrade = head.upgrade;
    if (!whole.trailers.empty()) rest_.edit().trailers = std::move(whole.trailers);
  }

  ResponseHead& head() override {
    ResponseHead& head = rest_.edit().head;
    if (std::exchange(is_unpacked_, true)) return head;
    head.fields = std::move(fields_);
    head.content_length = content_length_;
    head.status = status_;
    head.has_body = has_body_;
    head.ends_at_close = ends_at_close_;
    return head;
  }
  const Fields& trailers() const override { return rest_->trailers; }
  Piece read_body(Pipe*) override {
    if (body_.empty() || std::exchange(is_read_, true)) return {Piece::end};
    return {Piece::data, body_};
  }

 private:
  struct Rest {
    ResponseHead head;
    Fields trailers;
  };

  Fields fields_;
  std::string body_;
  std::optional<std::uint64_t> content_length_;
  int status_ = 0;
  bool has_body_ = false;
  bool ends_at_close_ = false;
  bool is_unpacked_ = false;
  bool is_read_ = false;
  Rare<Rest> rest_;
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
