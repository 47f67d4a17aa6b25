#include "proxy/message/responder.hpp"

namespace retry_proxy {
namespace {

constexpr Duration time_to_read{30'000};

}  // namespace

Responder::Responder(Loop& loop, ClientStream& client, Reply reply)
    : Task(loop), client_(client), give_up_at_(now() + time_to_read) {
  if (client.request().method == "HEAD") reply.head.has_body = false;
  client.send_head(reply.head);
  if (!reply.head.has_body) return;
  client.write_body(*reply.body);
  client.finish({});
}

void Responder::run() {
  if (closed_) return;
  client_.flush();
  closed_ = client_.backlog().empty() || client_.watch_presence() == Presence::gone ||
            reached_or_wake_at(give_up_at_);
  if (closed_) client_.close();
}

}  // namespace retry_proxy
