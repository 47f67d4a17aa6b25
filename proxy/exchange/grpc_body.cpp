#include "proxy/exchange/grpc_body.hpp"

#include <openssl/evp.h>

#include "proxy/exchange/held_response.hpp"

namespace retry_proxy {
namespace {

std::string web_trailers(const Fields& fields, GrpcForm form) {
  std::string frame = "\x80";
  for (const int shift : {24, 16, 8, 0}) frame += static_cast<char>(fields.lines().size() >> shift);
  frame += fields.lines();
  if (form == GrpcForm::web) return frame;
  std::string text((frame.size() + 2) / 3 * 4 + 1, '\0');
  text.resize(EVP_EncodeBlock(reinterpret_cast<unsigned char*>(text.data()),
                              reinterpret_cast<const unsigned char*>(frame.data()),
                              static_cast<int>(frame.size())));
  return text;
}

// In which form a status could be added to this response.
GrpcForm form_of_status(const RequestHead& request, const ResponseHead& response) {
  // A client on HTTP/1.1 may not look at trailers, and would take a part for the whole.
  if (request.is_grpc()) return request.version == "2" ? GrpcForm::native : GrpcForm::none;
  const GrpcForm form = grpc_form_of(response.fields);
  const bool is_coded = !iequals(response.fields.find("Content-Encoding").value_or("identity"), "identity");
  return response.status != 200 || is_coded || form == GrpcForm::native ? GrpcForm::none : form;
}

}  // namespace

std::unique_ptr<GrpcBody> GrpcBody::of(const RequestHead& request, Answer& answer) {
  ResponseHead& head = answer.head();
  const bool is_whole = head.content_length && *head.content_length <= HeldResponse::most_held_whole;
  const GrpcForm form = form_of_status(request, head);
  // gRPC-Web's status is found only by reading the body.
  if (!head.has_body || form == GrpcForm::none || (is_whole && form == GrpcForm::native)) return nullptr;
  auto body = std::make_unique<GrpcBody>(answer, form);
  body->has_stated_length_ = is_whole;
  if (!is_whole) head.content_length.reset();
  return body;
}

Piece GrpcBody::read_body(Pipe*) {
  std::string().swap(lent_);
  while (source_ != nullptr) {
    const Piece piece = source_->read_body(nullptr);
    has_ended_ = piece.kind == Piece::end;
    // A server that ends properly inside a message is for the client to judge.
    if (has_ended_) break;
    if (piece.kind != Piece::data) return piece;
    bytes_read_ += piece.size;
    const std::string_view ready = piece.bytes.substr(0, scanner_.scan(piece.bytes));
    if (!ready.empty() && !held_.empty()) lent_.swap(held_.append(ready));
    held_ += piece.bytes.substr(ready.size());
    if (!ready.empty()) return {Piece::data, lent_.empty() ? ready : lent_};
  }
  lent_.swap(held_);
  return {lent_.empty() ? Piece::end : Piece::data, lent_};
}

bool GrpcBody::end_with(const Problem& problem) {
  const bool is_web = form_ != GrpcForm::native;
  if (has_ended_ || has_stated_length_ || (is_web && !scanner_.is_between_messages())) return false;
  has_ended_ = true;
  source_ = nullptr;
  held_.clear();
  Fields status;
  add_grpc_status(status, grpc_status_of(problem), problem.detail);
  if (!is_web) {
    own_trailers_ = std::move(status);
  } else if (!scanner_.has_seen_trailers()) {
    held_ = web_trailers(status, form_);
  }
  return true;
}

}  // namespace retry_proxy
