#pragma once

#include "proxy/http2/channel.hpp"
#include "proxy/http2/upstream_connection.hpp"

namespace retry_proxy::http2 {

// One request on an upstream's HTTP/2 connection, and its response. It keeps the connection alive.
class UpstreamCall final : public ChannelStream<UpstreamStream> {
 public:
  UpstreamCall(std::shared_ptr<UpstreamConnection> connection, Task& task, const RequestHead& request);
  ~UpstreamCall() override;

  HeadStatus read_head() override;
  ResponseHead& response() override { return gave_final_head_ ? incoming_ : interim_; }
  Failure failure() const override;
  void write_body(std::string_view bytes) override;

 private:
  void on_pseudo_field(std::string_view name, std::string_view value) override;
  bool on_head_end() override;

  std::shared_ptr<UpstreamConnection> connection_;
  ResponseHead incoming_;  // the final head stays here
  std::vector<ResponseHead> interim_heads_;
  ResponseHead interim_;
  std::uint64_t frames_heard_before_;
  std::uint64_t uploaded_ = 0;
  bool reused_;
  bool is_head_request_;
  bool is_grpc_;
  bool gave_final_head_ = false;
  bool heard_anything_ = false;
  bool has_bad_status_ = false;
};

}  // namespace retry_proxy::http2
