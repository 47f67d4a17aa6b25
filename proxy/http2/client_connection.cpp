#include "proxy/http2/client_connection.hpp"

#include <utility>

#include "proxy/http2/client_request.hpp"
#include "proxy/http2/stream_order.hpp"
#include "proxy/net/linger.hpp"

namespace retry_proxy::http2 {
namespace {

class ClientConnection final : public Session {
 public:
  ClientConnection(Loop& loop, ConnectionOwner& owner, std::unique_ptr<Wire> wire, ClientInfo client)
      : Session(loop, Role::server, std::move(wire), owner.service().limits().header_size),
        owner_(owner),
        client_(std::move(client)),
        idle_since_(now()) {}

  void run() override {
    remove_closed_requests();
    if (!linger_) {
      say_goodbye_when_due();
      const bool open = transfer();
      dispatch_new_requests();
      if (open && !stalled_or_set_alarm()) return;
      end_channels();
      linger_.emplace(*wire_, now());
    }
    // A request that has a handler stays until the handler closes it, so that it is logged and counted.
    std::erase_if(requests_, [](const auto& entry) { return !entry.second->is_dispatched(); });
    if (linger_->poll(*this, owner_.draining()) && requests_.empty()) owner_.remove(*this);
  }

 private:
  // nghttp2 reads up to a breach first, so that an earlier fault is the one that the client hears of.
  bool take_in(std::string_view bytes) override {
    while (!bytes.empty()) {
      const std::string_view all = bytes;
      const auto breach = stream_order_.take(bytes);
      if (!Session::take_in(all.substr(0, all.size() - bytes.size()))) return false;
      if (breach && breach->ends_connection) {
        nghttp2_session_terminate_session(handle(), breach->error);
        return false;
      }
      if (breach) nghttp2_submit_rst_stream(handle(), NGHTTP2_FLAG_NONE, breach->stream, breach->error);
    }
    return true;
  }

  void on_new_stream(std::int32_t id) override {
    drop_cancelled_streams();
    const auto& request = requests_[id] = std::make_unique<ClientRequest>(*this, id, client_, closed_);
    new_.push_back({id, request.get(), now()});
    if (owner_.sending_away_since() != never) wake_later();
  }

  // This waits until all the input has been read, so a stream that is opened and reset at once costs no
  // attempt.
  void dispatch_new_requests() {
    drop_cancelled_streams();
    std::erase_if(new_, [this](const NewStream& stream) {
      if (stream.request->has_head()) stream.request->dispatch(owner_.service());
      return stream.request->has_head();
    });
  }

  // A cancelled stream no longer counts against the limit on streams, so a client could pile up their heads.
  void drop_cancelled_streams() {
    std::erase_if(new_, [this](const NewStream& stream) {
      return stream.request->is_cancelled() && requests_.erase(stream.id) > 0;
    });
  }

  void remove_closed_requests() {
    if (!closed_.empty()) idle_since_ = now();
    for (const std::int32_t id : closed_) requests_.erase(id);
    closed_.clear();
  }

  // The first GOAWAY admits every stream, since some may be on their way. The second names the last one.
  void say_goodbye_when_due() {
    if (last_goaway_at_ == never && (owner_.draining() || is_due_to_be_sent_away())) {
      last_goaway_at_ = now() + drain_grace;
      nghttp2_submit_shutdown_notice(handle());
    }
    if (owner_.draining() && !std::exchange(told_requests_of_drain_, true)) {
      for (const auto& [id, request] : requests_) request->wake_task();
    }
    if (said_goodbye_ || !(reached_or_wake_at(last_goaway_at_) || idled_out_or_set_alarm())) return;
    said_goodbye_ = true;
    nghttp2_submit_goaway(handle(), NGHTTP2_FLAG_NONE, nghttp2_session_get_last_proc_stream_id(handle()),
                          NGHTTP2_NO_ERROR, nullptr, 0);
  }

  // A client that is told before its first request would only connect again, and so never be served.
  bool is_due_to_be_sent_away() {
    if (owner_.sending_away_since() == never) return false;
    return nghttp2_session_get_last_proc_stream_id(handle()) > 0 ||
           reached_or_wake_at(send_away_deadline(owner_, idle_since_));
  }

  bool idled_out_or_set_alarm() {
    return requests_.empty() && reached_or_wake_at(expiry(idle_since_, owner_.service().limits().idle));
  }

  // A head that never ends blocks the whole connection. An idle client that does not read its GOAWAY would
  // keep the connection open for ever.
  bool stalled_or_set_alarm() {
    if (!new_.empty())
      return reached_or_wake_at(expiry(new_.front().began, owner_.service().limits().header_timeout));
    return idled_out_or_set_alarm();
  }

  // A stream that has not been given a handler yet.
  struct NewStream {
    std::int32_t id;
    ClientRequest* request;
    TimePoint began;
  };

  ConnectionOwner& owner_;
  ClientInfo client_;
  StreamOrder stream_order_;
  std::vector<NewStream> new_;
  std::vector<std::int32_t> closed_;
  std::unordered_map<std::int32_t, std::unique_ptr<ClientRequest>> requests_;
  std::optional<Linger> linger_;
  TimePoint idle_since_;
  TimePoint last_goaway_at_ = never;
  bool said_goodbye_ = false;
  bool told_requests_of_drain_ = false;
};

}  // namespace

std::unique_ptr<Task> make_client_connection(Loop& loop, ConnectionOwner& owner, std::unique_ptr<Wire> wire,
                                             ClientInfo client) {
  return std::make_unique<ClientConnection>(loop, owner, std::move(wire), std::move(client));
}

}  // namespace retry_proxy::http2
