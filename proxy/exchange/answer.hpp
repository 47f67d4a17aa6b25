#pragma once

#include "proxy/exchange/pump.hpp"
#include "proxy/message/reply.hpp"

namespace retry_proxy {

// A response that the client could be given, whoever made it.
class Answer : public BodySource {
 public:
  virtual ResponseHead& head() = 0;
  // Goes on sending the request, which an early response does not end, or a tunnel's bytes.
  virtual Pump::State continue_upload() { return Pump::State::done; }
  // Why read_body() said `broken`.
  virtual Failure failure() const { return {}; }
};

// A response that the proxy made itself, such as an error or a fallback from the configuration.
class LocalAnswer final : public Answer {
 public:
  explicit LocalAnswer(Reply reply) : reply_(std::move(reply)), unread_(*reply_.body) {}

  ResponseHead& head() override { return reply_.head; }
  const Fields& trailers() const override { return no_trailers_; }
  Piece read_body(Pipe*) override {
    const std::string_view bytes = unread_.substr(0, 64 << 10);
    unread_.remove_prefix(bytes.size());
    return {bytes.empty() ? Piece::end : Piece::data, bytes};
  }

 private:
  Reply reply_;
  std::string_view unread_;
  Fields no_trailers_;
};

}  // namespace retry_proxy
