#include "proxy/http2/client_request.hpp"

#include <cassert>
#include <utility>

#include "proxy/message/responder.hpp"

namespace retry_proxy::http2 {

ClientRequest::ClientRequest(Session& session, std::int32_t id, ClientInfo& client,
                             std::vector<std::int32_t>& finished)
    : ChannelStream(session), client_(client), closed_ids_(finished) {
  request_.version = "2";
  request_.secure = client.secure;
  request_.fields.reserve(16, 512);
  open(id, request_);
}

// After a whole response, NO_ERROR asks the client to stop a body that nobody will read.
ClientRequest::~ClientRequest() { leave(output_ended_ ? NGHTTP2_NO_ERROR : NGHTTP2_INTERNAL_ERROR); }

void ClientRequest::on_pseudo_field(std::string_view name, std::string_view value) {
  if (name == ":method") request_.method = value;
  if (name == ":path") request_.target = value;
  if (name == ":authority" || name == "host") {
    hosts_disagree_ = hosts_disagree_ || (!request_.authority.empty() && !iequals(request_.authority, value));
    request_.authority = value;
  }
}

bool ClientRequest::on_head_end() {
  Fields& fields = request_.fields;
  // HTTP/2 may split the cookie into lines, which HTTP/1.1 may not.
  if (fields.find_all("cookie").size() > 1) fields.set("cookie", fields.join("cookie", "; "));
  if (iequals(fields.find("expect").value_or(""), "100-continue")) {
    expects_continue_ = true;
    fields.remove("expect");
  }
  return true;
}

std::optional<Refusal> ClientRequest::find_refusal() const {
  if (fields_too_large_) return head_too_large;
  if (hosts_disagree_) return Refusal{400, "Host and :authority disagree"};
  if (request_.fields.contains("expect")) return unknown_expectation;
  return find_fault(request_);
}

void ClientRequest::dispatch(Service& service) {
  assert(has_head_ && !is_dispatched());
  if (const auto refusal = find_refusal()) {
    service.note_refusal(*refusal);
    handler_ =
        std::make_unique<Responder>(session_.loop(), *this, make_reply(problem_of(*refusal), request_));
  } else {
    handler_ = service.serve(*this);
  }
  task_ = handler_.get();
  task_->wake();
}

Piece ClientRequest::read_body(Pipe*) {
  if (std::exchange(expects_continue_, false) && !input_ended_) send_interim({{}, 100});
  return read();
}

void ClientRequest::send_interim(const ResponseHead& head) {
  const std::string status = std::to_string(head.status);
  const HeaderList list({{":status", status}}, head.fields);
  nghttp2_submit_headers(session_.handle(), NGHTTP2_FLAG_NONE, id_, nullptr, list.data(), list.size(),
                         nullptr);
  session_.wake_later();
}

void ClientRequest::send_head(const ResponseHead& head) {
  expects_continue_ = false;
  const std::string status = std::to_string(head.status);
  const HeaderList list({{":status", status}}, head.fields, head.content_length);
  nghttp2_submit_response(session_.handle(), id_, list.data(), list.size(), begin_output(head.has_body));
}

void ClientRequest::close() {
  closed_ids_.push_back(id_);
  session_.wake_later();
}

}  // namespace retry_proxy::http2
