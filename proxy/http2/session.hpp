#pragma once

#include <nghttp2/nghttp2.h>

#include <memory>
#include <unordered_map>
#include <vector>

#include "proxy/http2/intake.hpp"
#include "proxy/message/stream.hpp"
#include "proxy/net/wire.hpp"

// The binding to nghttp2 that client and upstream connections share.
namespace retry_proxy::http2 {

class Channel;

inline constexpr std::uint32_t max_concurrent_streams = 256;

// Fields in the form that nghttp2 takes. The list only points at the names and values, which must last until
// it is submitted. nghttp2 then copies them, and puts the names in lower case.
class HeaderList {
 public:
  HeaderList(std::initializer_list<Field> pseudo_fields, const Fields& fields,
             std::optional<std::uint64_t> content_length = {});
  HeaderList(const HeaderList&) = delete;

  void add(std::string_view name, std::string_view value);
  const nghttp2_nv* data() const { return list_.data(); }
  std::size_t size() const { return list_.size(); }

 private:
  std::vector<nghttp2_nv> list_;
  std::string length_;
};

// What both ends of an HTTP/2 connection do: move frames between nghttp2 and the wire, and tell each stream's
// channel. nghttp2 is not reentrant, so its callbacks only record and wake, and only transfer() makes it read
// or send. Every channel must leave before the session is destroyed.
class Session : public Task {
 public:
  ~Session() override;

  nghttp2_session* handle() const { return handle_; }
  std::size_t header_limit() const { return header_limit_; }
  void attach(std::int32_t id, Channel& channel) { channels_[id] = &channel; }
  void detach(std::int32_t id) {
    channels_.erase(id);
    last_found_ = {};
  }
  Channel* find(std::int32_t id) const;
  WideWindows& wide_windows() { return wide_windows_; }

 protected:
  enum class Role : std::uint8_t { server, client };
  Session(Loop& loop, Role role, std::unique_ptr<Wire> wire, std::size_t header_limit);

  // Reads and sends what it can. Returns false once the connection is over, and has then told every channel.
  bool transfer();
  void end_channels();
  // This is valid once transfer() has returned false.
  Failure cause_of_end() const;

  // Gives the peer's bytes to nghttp2. Returns false if the connection must end.
  virtual bool take_in(std::string_view bytes);
  virtual void on_new_stream(std::int32_t /*id*/) {}
  virtual void on_frame(const nghttp2_frame& /*frame*/) {}

  std::unique_ptr<Wire> wire_;
  std::unordered_map<std::int32_t, Channel*> channels_;

 private:
  struct Callbacks;

  bool receive();
  bool send();

  nghttp2_session* handle_ = nullptr;
  std::size_t header_limit_;
  // A head asks for its channel once for each field.
  mutable std::pair<std::int32_t, Channel*> last_found_;
  WideWindows wide_windows_;
};

}  // namespace retry_proxy::http2
