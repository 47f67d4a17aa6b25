#pragma once

#include <string>

#include "proxy/exchange/answer.hpp"
#include "proxy/exchange/grpc_scanner.hpp"
#include "proxy/message/grpc.hpp"

namespace retry_proxy {

// The body of a response to a gRPC call, which the proxy can end with a status of its own. It passes on whole
// messages, because gRPC-Web's status cannot follow a part of one, and some libraries then report INTERNAL.
class GrpcBody final : public BodySource {
 public:
  // Null if this response has no status to find or add. If it can break, its head loses any length.
  static std::unique_ptr<GrpcBody> of(const RequestHead& request, Answer& answer);

  GrpcBody(BodySource& source, GrpcForm form)
      : source_(&source), scanner_(form == GrpcForm::web_text), form_(form) {}

  Piece read_body(Pipe* pipe) override;
  const Fields& trailers() const override { return source_ != nullptr ? source_->trailers() : own_trailers_; }
  std::optional<int> web_status() const { return scanner_.web_status(); }
  std::uint64_t bytes_read() const { return bytes_read_; }

  // False if it is too late for a status. After true, the source is no longer used.
  bool end_with(const Problem& problem);

 private:
  BodySource* source_;
  GrpcScanner scanner_;
  std::string held_;
  std::string lent_;  // what the last Piece points at
  Fields own_trailers_;
  std::uint64_t bytes_read_ = 0;
  GrpcForm form_;
  bool has_ended_ = false;
  bool has_stated_length_ = false;
};

}  // namespace retry_proxy
