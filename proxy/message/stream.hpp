#pragma once

#include <algorithm>
#include <cstdint>
#include <forward_list>
#include <memory>
#include <string_view>

#include "proxy/message/head.hpp"
#include "proxy/net/task.hpp"
#include "proxy/net/transport.hpp"

// The interfaces between the codecs and the rest of the proxy. A stream is one request and its response,
// whatever the protocol. No call blocks: after `pending`, or while there is a backlog, the stream wakes the
// task it was given.
namespace retry_proxy {

class Pipe;

// What one read of a body yields.
struct Piece {
  enum Kind : std::uint8_t {
    pending,
    data,     // never empty; valid until the next call on its source, or the next read of any
    spliced,  // the bytes went into the sink's pipe
    end,
    broken,
  };
  Kind kind = pending;
  std::string_view bytes;
  std::size_t size = bytes.size();
};

// A body to be read. It says `end` only if the body was whole, so that a cut is never taken for an end.
class BodySource {
 public:
  virtual ~BodySource() = default;
  // Given a pipe, it may move the bytes into that. Once it has said `end` or `broken`, it keeps saying so.
  virtual Piece read_body(Pipe* pipe) = 0;
  // These are valid once read_body() has said `end`.
  virtual const Fields& trailers() const = 0;
};

// A body to be written, after its head.
class BodySink {
 public:
  virtual ~BodySink() = default;
  // Always takes all the bytes, so the writer must hold back while there is a backlog.
  virtual void write_body(std::string_view bytes) = 0;
  // Ends the body. Call it once, and only if the head announced a body.
  virtual void finish(const Fields& trailers) = 0;
  // Sends what it can. Call before waiting.
  virtual void flush() = 0;
  virtual Backlog backlog() const = 0;
  // Returns a pipe if the next body bytes may be put there instead of written.
  virtual Pipe* pipe() { return nullptr; }
};

// A client that is half closed has stopped sending. It may have left, or may still be reading.
enum class Presence : std::uint8_t { present, half_closed, gone };

// Something that lives as long as one client connection, such as an upstream connection that it signed in on.
class Tie {
 public:
  virtual ~Tie() = default;
};
using Ties = std::forward_list<std::shared_ptr<Tie>>;

// A client's request, as its handler sees it: read the body, send any interim heads, one final head and its
// body, and then close. After a 101 the body calls carry the tunnel's bytes, and finish() is a half-close.
// A request's own body still comes first, and says `end` just once.
class ClientStream : public BodySource, public BodySink {
 public:
  virtual RequestHead& request() = 0;
  // This is empty on a Unix socket.
  virtual std::string_view client_ip() const = 0;
  // These belong to the client's connection, and so outlive the request.
  virtual Ties& ties() = 0;
  // Says whether the client is still there. It may read ahead to find out, and has the task woken when the
  // answer changes.
  virtual Presence watch_presence() = 0;
  // Does the same at the cost of a system call, and so also sees a close that no wake has announced yet.
  virtual Presence confirm_presence() { return watch_presence(); }

  virtual void send_interim(const ResponseHead& head) = 0;
  virtual void send_head(const ResponseHead& head) = 0;
  // This is the handler's last call, and the handler is destroyed soon after. A response that is not wholly
  // sent by now is broken off.
  virtual void close() = 0;
};

enum class HeadStatus : std::uint8_t { pending, interim, final, failed };

// One request to an upstream. Read heads until the final one, and only then the body. Destroying the stream
// cancels the request, or frees the connection for the next if both messages were whole.
class UpstreamStream : public BodySource, public BodySink {
 public:
  // After `interim` or `final` the caller may take response() away.
  virtual HeadStatus read_head() = 0;
  virtual ResponseHead& response() = 0;
  // This is valid after `failed` or `broken`.
  virtual Failure failure() const = 0;
};

// What a client's connection may cost before it has made a request.
struct ClientLimits {
  std::size_t header_size = 64 << 10;
  Timeout header_timeout = Duration{10'000};
  Timeout idle = Duration{300'000};
};

// Answers requests: the proxy itself, the admin port, or the demo's flaky service.
class Service {
 public:
  virtual ~Service() = default;
  // Returns the handler of the request. The caller runs it, and destroys it before the stream.
  virtual std::unique_ptr<Task> serve(ClientStream& stream) = 0;
  // Is told when a codec refuses a request itself, so that the refusal can be counted.
  virtual void note_refusal(const Refusal& /*refusal*/) {}
  virtual ClientLimits limits() const { return {}; }
};

// Owns client connections, which are tasks. It must wake each of them when either kind of drain begins.
class ConnectionOwner {
 public:
  virtual ~ConnectionOwner() = default;
  virtual Service& service() = 0;
  // The process is about to exit.
  virtual bool draining() const = 0;
  // Since when clients are asked to go elsewhere, though all that they send is still served.
  virtual TimePoint sending_away_since() const { return never; }
  // Destroys the connection, so this must be the last act of the connection's run().
  virtual void remove(Task& connection) = 0;
};

// While draining, an idle connection stays open this long, because a request may already be on its way.
inline constexpr Duration drain_grace{250};

// When to close an idle connection of a client that is being sent away. Closing can cross a request, so the
// client first has time to learn it from a response. One that stayed could later find the upstream gone.
inline TimePoint send_away_deadline(const ConnectionOwner& owner, TimePoint idle_since) {
  const TimePoint since = owner.sending_away_since();
  return since == never ? never : std::max(since, idle_since) + Duration{3'000};
}

// What the requests on one client connection have in common.
struct ClientInfo {
  std::string ip;
  bool secure = false;
  Ties ties;
};

}  // namespace retry_proxy
