#pragma once

#include <doctest/doctest.h>

#include <deque>

#include "proxy/http2/upstream_connection.hpp"
#include "tests/codecs/http2_peer.hpp"

// Each side of the HTTP/2 codec, between an Http2Peer and a stand-in for the exchange.
namespace retry_proxy::testing {

using namespace std::chrono_literals;

inline constexpr std::size_t header_limit = 1'000;
inline constexpr Duration header_timeout = 10s;
inline constexpr Duration idle_timeout = 60s;

// With `before_settings`, an upstream has not sent its settings, and a client has not acknowledged ours.
enum class Start : std::uint8_t { ready, before_settings };

FieldText text_of(const Fields& fields);
Fields fields_from(std::string_view text);
FieldText request_fields(const std::string& method, const FieldText& more = "");

// Uses one stream as an exchange would. It looks at the stream only when its task runs, so what it has seen
// also shows that the codec woke the task.
struct StreamUser {
  StreamUser(Http2Peer& its_peer, std::int32_t its_id) : peer(its_peer), id(its_id) {}

  void write(std::string_view bytes);
  void finish(std::string_view last_fields = "");
  void resume_reading();
  // Runs the task, as if it had just made the last call itself.
  void run();
  void look_at_bodies(bool has_head);
  Http2Peer::Stream& at_peer() const { return peer.streams[id]; }

  Http2Peer& peer;
  std::int32_t id;
  Task* task = nullptr;
  BodySource* source = nullptr;
  BodySink* sink = nullptr;
  bool is_reading = true;

  std::string body;
  FieldText trailers;
  Piece::Kind ending = Piece::pending;
  Backlog backlog;
};

struct Handler : StreamUser {
  using StreamUser::StreamUser;

  void send_head(int status, Then then, std::string_view fields = "",
                 std::optional<std::uint64_t> length = {});
  void close();

  ClientStream* stream = nullptr;  // null once closed
  RequestHead request;
  Presence presence = Presence::present;
};

// The codec serves a client, which the peer plays. The test must number its streams 1, 3, 5 and so on.
class ClientRig final : Service, ConnectionOwner {
 public:
  explicit ClientRig(Start start = Start::ready);

  // Sends the head of a request on the next stream, and returns its handler.
  Handler& request(const std::string& method, Then then, const FieldText& more = "");
  // Opens a stream on which both heads have passed and both bodies are to come.
  StreamUser& open_both_ways();
  void begin_drain();
  bool is_removed() const { return connection_ == nullptr; }

  FakeLoop loop;
  Http2Peer peer{loop};
  std::deque<Handler> handlers;
  std::vector<int> refusals;
  std::int32_t next_id = 1;
  bool handlers_read = true;

 private:
  std::unique_ptr<Task> serve(ClientStream& stream) override;
  void note_refusal(const Refusal& refusal) override { refusals.push_back(refusal.status); }
  ClientLimits limits() const override { return {header_limit, header_timeout, idle_timeout}; }
  Service& service() override { return *this; }
  bool draining() const override { return draining_; }
  void remove(Task&) override { connection_.reset(); }

  std::unique_ptr<Task> connection_;
  bool draining_ = false;
};

struct Caller : StreamUser {
  using StreamUser::StreamUser;

  void look();
  void cancel();

  std::unique_ptr<Task> own_task;
  std::unique_ptr<UpstreamStream> stream;
  HeadStatus status = HeadStatus::pending;
  std::vector<int> interim;
  ResponseHead response;
  std::optional<Failure> failure;
};

// The codec calls an upstream, which the peer plays.
class UpstreamRig {
 public:
  explicit UpstreamRig(Start start = Start::ready, Timeout dead_after = {});

  static RequestHead head_of(const std::string& method, Then then);
  // Opens a stream, and does not run the loop.
  Caller& open(const RequestHead& request);
  Caller& call(const std::string& method = "GET", Then then = Then::end);
  void complete_a_call();
  StreamUser& open_both_ways();

  FakeLoop loop;
  Http2Peer peer{loop};
  int changes = 0;
  std::shared_ptr<http2::UpstreamConnection> connection;
  std::deque<Caller> callers;
};

}  // namespace retry_proxy::testing
