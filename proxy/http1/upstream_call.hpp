#pragma once

#include <optional>

#include "proxy/http1/body.hpp"

namespace retry_proxy::http1 {

// One HTTP/1.1 request to an upstream, on a wire that the caller owns. The wire may carry another request
// only if leaves_wire_reusable() says so, or the rest of this response could be taken for the next.
class UpstreamCall : public UpstreamStream {
 public:
  // `reused` says that the wire has been idle, so the upstream may have closed it before this request.
  UpstreamCall(Wire& wire, const RequestHead& request, std::size_t header_limit, bool reused);

  HeadStatus read_head() override;
  ResponseHead& response() override { return response_; }
  Piece read_body(Pipe* pipe) override { return http1::read_body(*parser_, wire_, pipe); }
  const Fields& trailers() const override { return parser_->trailers(); }
  Failure failure() const override;

  void write_body(std::string_view bytes) override { writer_.write(bytes); }
  void finish(const Fields& trailers) override;
  void flush() override { wire_.flush(); }
  Backlog backlog() const override { return wire_.backlog(); }

  // Whether both messages were whole, with nothing after them and no doubt about where they ended.
  bool leaves_wire_reusable() const;
  Timeout keep_alive_timeout() const { return parser_->hop().keep_alive_timeout; }

 protected:
  // Makes a failure of the head that has just been read.
  HeadStatus fail(Failure failure);

 private:
  HeadStatus accept_head();
  HeadStatus fail(Fault fault, std::string_view detail);

  Wire& wire_;
  BodyWriter writer_;
  ResponseHead response_;
  std::optional<Parser> parser_;
  Failure protocol_failure_;
  std::size_t header_limit_;
  std::uint64_t sent_before_;
  bool reused_;
  bool is_head_request_;
  bool asks_upgrade_;
  bool heard_anything_ = false;
  bool has_final_head_ = false;
  bool had_doubtful_head_ = false;
  bool tunnel_follows_body_ = false;
};

}  // namespace retry_proxy::http1
