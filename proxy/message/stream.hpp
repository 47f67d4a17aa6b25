#pragma once

#include <cstdint>
#include <forward_list>
#include <memory>
#include <string_view>

#include "proxy/message/head.hpp"
#include "proxy/net/task.hpp"
#include "proxy/net/transport.hpp"

// One request and its response, whatever the protocol. No call blocks: after "pending", or while there is a
// backlog, the stream wakes the task it was given.
namespace retry_proxy {

class Pipe;

struct Piece {
  enum Kind : std::uint8_t {
    pending,
    data,     // never empty; valid until the next call on its source
    spliced,  // the bytes went into the sink's pipe
    end,
    broken,
  };
  Kind kind = pending;
  std::string_view bytes;
  std::size_t size = bytes.size();
};

class BodySource {
 public:
  virtual ~BodySource() = default;
  // Given a pipe, may move the bytes into it. `end` and `broken` repeat.
  virtual Piece read_body(Pipe* pipe) = 0;
  // After `end`.
  virtual const Fields& trailers() const = 0;
};

class BodySink {
 public:
  virtual ~BodySink() = default;
  // Takes all the bytes: the writer holds back while there is a backlog.
  virtual void write_body(std::string_view bytes) = 0;
  // Called once, and only if the head announced a body.
  virtual void finish(const Fields& trailers) = 0;
  // Sends what it can. Call before waiting.
  virtual void flush() = 0;
  virtual Backlog backlog() const = 0;
  // Non-null if the next body bytes may be put there instead of written.
  virtual Pipe* pipe() { return nullptr; }
};

enum class Presence : std::uint8_t { present, half_closed, gone };

// Something that lives as long as one client connection, such as an upstream connection that it signed in on.
class Tie {
 public:
  virtual ~Tie() = default;
};
using Ties = std::forward_list<std::shared_ptr<Tie>>;

// After a 101, body calls carry the tunnel's bytes, and finish() is a half-close.
class ClientStream : public BodySource, public BodySink {
 public:
  virtual RequestHead& request() = 0;
  // Empty on a Unix socket.
  virtual std::string_view client_ip() const = 0;
  // Those of its connection, which outlive the request.
  virtual Ties& ties() = 0;
  // Also arranges a wake for when it changes.
  virtual Presence presence() = 0;
  // The same at the cost of a system call, which sees a close that no wake has announced.
  virtual Presence confirm_presence() { return presence(); }

  virtual void send_interim(const ResponseHead& head) = 0;
  virtual void send_head(const ResponseHead& head) = 0;
  // The handler's last call; it is destroyed soon after. A response not wholly sent by now is broken off.
  virtual void close() = 0;
};

enum class HeadStatus : std::uint8_t { pending, interim, final, failed };

// Destroying it cancels the request, or frees the connection for the next if both messages were whole.
class UpstreamStream : public BodySource, public BodySink {
 public:
  // After `interim` or `final` the caller may take response() away.
  virtual HeadStatus read_head() = 0;
  virtual ResponseHead& response() = 0;
  // After `failed` or `broken`.
  virtual Failure failure() const = 0;
};

struct ClientLimits {
  std::size_t header_size = 64 << 10;
  Timeout header_timeout = Duration{10'000};
  Timeout idle = Duration{300'000};
};

// Answers requests: the proxy itself, the admin port, or the demo's flaky service.
class Service {
 public:
  virtual ~Service() = default;
  // The caller runs the handler, and destroys it before the stream.
  virtual std::unique_ptr<Task> serve(ClientStream& stream) = 0;
  // A codec has answered a request itself.
  virtual void note_refusal(const Refusal& /*refusal*/) {}
  virtual ClientLimits limits() const { return {}; }
};

// Owns client connections, which are tasks. It wakes each when draining begins.
class ConnectionOwner {
 public:
  virtual ~ConnectionOwner() = default;
  virtual Service& service() = 0;
  virtual bool draining() const = 0;
  // Destroys the connection.
  virtual void remove(Task& connection) = 0;
};

// While draining, a connection is left this long after its last response: the next request may be on its way.
inline constexpr Duration drain_grace{250};

struct ClientInfo {
  std::string ip;
  bool secure = false;
  Ties ties;
};

}  // namespace retry_proxy
