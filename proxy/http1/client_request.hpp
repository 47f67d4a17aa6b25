#pragma once

#include "proxy/http1/body.hpp"

namespace retry_proxy::http1 {

// One HTTP/1.1 request and its response, on a wire that the connection owns. The connection is kept only if
// all of the request was read before the response began, or the rest could be taken for the next request.
class ClientRequest final : public ClientStream {
 public:
  ClientRequest(Task& connection, ConnectionOwner& owner, Wire& wire, ClientInfo& client);

  Parser::Status read_head() { return parser_.read_head(wire_.input()); }
  const Refusal& refusal() const { return parser_.refusal(); }
  // What follows a refused head cannot be trusted to be a request.
  void mark_refused() { refused_ = true; }

  bool is_over() const { return closed_; }
  bool response_whole() const { return writer_.finished(); }
  // Whether the client could take a close for the end of the response.
  bool response_ends_by_closing() const { return writer_.ends_by_closing(); }
  bool keeps_connection() const { return keep_alive_; }
  // Whether the client said that this request is its last, and all of it was read.
  bool client_has_finished() const { return parser_.body_done() && !parser_.hop().keep_alive; }

  RequestHead& request() override { return request_; }
  std::string_view client_ip() const override { return client_.ip; }
  Ties& ties() override { return client_.ties; }
  Presence watch_presence() override;
  Presence confirm_presence() override;
  Piece read_body(Pipe* pipe) override;
  const Fields& trailers() const override { return parser_.trailers(); }

  void send_interim(const ResponseHead& head) override;
  void send_head(const ResponseHead& head) override;
  void write_body(std::string_view bytes) override { writer_.write(bytes); }
  void finish(const Fields& trailers) override;
  void flush() override { wire_.flush(); }
  Backlog backlog() const override { return wire_.backlog(); }
  Pipe* pipe() override { return writer_.pipe(); }
  void close() override;

 private:
  void write_status_line(const ResponseHead& head);
  void expect_close_if_last();
  bool is_http10() const { return request_.version == "1.0"; }

  Task& connection_;
  ConnectionOwner& owner_;
  Wire& wire_;
  ClientInfo& client_;
  RequestHead request_;
  Parser parser_;
  BodyWriter writer_;
  bool may_continue_ = true;
  bool keep_alive_ = false;
  bool is_tunnel_ = false;
  bool said_body_end_ = false;
  bool refused_ = false;
  bool saw_close_ = false;
  bool closed_ = false;
};

}  // namespace retry_proxy::http1
