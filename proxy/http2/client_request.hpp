#pragma once

#include "proxy/http2/channel.hpp"

namespace retry_proxy::http2 {

// One request on an HTTP/2 client's connection. It owns the handler that answers it. Destroying it before the
// response is whole resets the stream, so the client cannot take a part for the whole.
class ClientRequest final : public ChannelStream<ClientStream> {
 public:
  // On close() it adds its id to `finished`. The session destroys it later, when the handler is not running.
  ClientRequest(Session& session, std::int32_t id, ClientInfo& client, std::vector<std::int32_t>& finished);
  ~ClientRequest() override;

  // Hands the request to a handler, or refuses it.
  void dispatch(Service& service);
  bool is_dispatched() const { return handler_ != nullptr; }
  bool is_cancelled() const { return closed_; }
  bool has_head() const { return has_head_; }

  RequestHead& request() override { return request_; }
  std::string_view client_ip() const override { return client_.ip; }
  Ties& ties() override { return client_.ties; }
  Presence watch_presence() override {
    return closed_ && !output_ended_ ? Presence::gone : Presence::present;
  }
  Piece read_body(Pipe* pipe) override;
  void send_interim(const ResponseHead& head) override;
  void send_head(const ResponseHead& head) override;
  void close() override;

 private:
  void on_pseudo_field(std::string_view name, std::string_view value) override;
  bool on_head_end() override;
  std::optional<Refusal> find_refusal() const;

  ClientInfo& client_;
  std::vector<std::int32_t>& closed_ids_;
  RequestHead request_;
  std::unique_ptr<Task> handler_;
  bool expects_continue_ = false;
  bool hosts_disagree_ = false;
};

}  // namespace retry_proxy::http2
