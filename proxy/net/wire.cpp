#include "proxy/net/wire.hpp"

namespace retry_proxy {
namespace {

constexpr std::size_t least_read = 4 << 10;
// From this size, a write of its own is cheaper than a copy into the queue.
constexpr std::size_t direct_write = 8 << 10;

}  // namespace

IoStatus Wire::fill(std::size_t most) {
  if (read_status_ != IoStatus::ok) return read_status_;
  Io io{IoStatus::blocked};
  if (transport_->may_read_or_wait()) {
    const std::span<char> room = input_.prepare(least_read);
    io = transport_->read(room.first(std::min(most, room.size())));
    input_.commit(io.bytes);
  }
  if (io.status != IoStatus::ok) input_.shrink();
  if (io.status != IoStatus::blocked) read_status_ = io.status;
  return io.status;
}

std::optional<Io> Wire::fill(Pipe& pipe, std::size_t most) {
  Socket* socket = transport_->plain_socket();
  if (socket == nullptr || !input_.empty() || read_status_ != IoStatus::ok || !pipe.open())
    return std::nullopt;
  input_.shrink();
  const Io io = pipe.fill(*socket, most);
  if (io.status != IoStatus::blocked) read_status_ = io.status;
  return io;
}

void Wire::write(std::string_view bytes) {
  if (bytes.size() >= direct_write) bytes = send(bytes);
  if (!write_failed_) output_.append(bytes);
}

Pipe* Wire::pipe() {
  return backlog().empty() && !write_failed_ && transport_->plain_socket() != nullptr ? &pipe_ : nullptr;
}

void Wire::flush() {
  if (input_.empty()) input_.shrink();
  if (backlog().empty()) return;
  send({});
  output_.shrink();
  if (shutdown_pending_ && backlog().bytes == 0) shutdown_pending_ = !transport_->shutdown_write();
}

std::string_view Wire::send(std::string_view more) {
  if (write_failed_) return {};
  IoStatus status = pipe_.size() > 0 ? pipe_.drain(*transport_->plain_socket()) : IoStatus::ok;
  if (status == IoStatus::ok && output_.size() + more.size() > 0) {
    const Io io = transport_->write(output_.view(), more);
    bytes_sent_ += io.bytes;
    more.remove_prefix(io.bytes - output_.take(io.bytes).size());
    status = io.status;
  }
  write_failed_ = status != IoStatus::ok && status != IoStatus::blocked;
  return more;
}

}  // namespace retry_proxy
