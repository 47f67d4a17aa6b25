#pragma once

#include <optional>
#include <vector>

#include "proxy/http2/intake.hpp"
#include "proxy/http2/session.hpp"

namespace retry_proxy::http2 {

// One HTTP/2 stream, at either end of a connection: it gathers the incoming head, and buffers the bodies and
// trailers in both directions. The peer gets credit for bytes only once they have been read, so unread input
// is bounded by the window. A subclass must call leave() in its destructor, because the session points at it.
class Channel {
 public:
  explicit Channel(Session& session) : session_(session), input_(session.wide_windows()) {}
  Channel(const Channel&) = delete;
  Channel& operator=(const Channel&) = delete;
  virtual ~Channel() = default;

  // The session calls these from inside nghttp2, so they only record and wake. If on_field() returns false,
  // the stream is reset.
  bool on_field(std::string_view name, std::string_view value);
  void on_fields_end(bool ends_stream);
  void on_data(std::string_view bytes);
  void on_input_end();
  void on_head_sent();
  void on_output_end();
  // With no error code, it is the whole connection that has ended.
  void on_close(std::optional<std::uint32_t> error);

  void wake_task();

 protected:
  virtual void on_pseudo_field(std::string_view name, std::string_view value) = 0;
  // Returns whether the head was the final one.
  virtual bool on_head_end() = 0;

  // Joins the session. The fields of each incoming head are gathered in `incoming_head`.
  void open(std::int32_t id, Head& incoming_head);
  // Resets the stream with this code unless it is over, and leaves the session.
  void leave(std::uint32_t error);
  // Notes that a head is being submitted, and returns the source of its body for nghttp2, or null.
  const nghttp2_data_provider* begin_output(bool has_body);

  Piece read();
  void write(std::string_view bytes);
  void end_output(const Fields& trailers);
  void schedule_output();
  Backlog unsent() const;

  Session& session_;
  Task* task_ = nullptr;
  std::int32_t id_ = 0;
  Fields trailers_;
  std::optional<std::uint32_t> close_error_;
  bool has_head_ = false;  // the final head has come, so any more fields are trailers
  bool fields_too_large_ = false;
  bool input_ended_ = false;
  bool head_sent_ = false;
  bool output_ended_ = false;
  bool closed_ = false;

 private:
  static ssize_t provide(nghttp2_session* handle, std::int32_t id, std::uint8_t* into, std::size_t most,
                         std::uint32_t* flags, nghttp2_data_source* source, void* session);
  void give_credit();

  Head* incoming_head_ = nullptr;
  Intake input_;
  std::vector<char> output_;
  std::size_t output_taken_ = 0;
  std::optional<Fields> output_trailers_;  // set once the body is over
  std::size_t field_bytes_ = 0;
  bool output_begun_ = false;
  bool has_news_for_session_ = false;
};

// Gives a channel the body calls of one of the two stream interfaces.
template <class Stream>
class ChannelStream : public Stream, public Channel {
 public:
  using Channel::Channel;

  Piece read_body(Pipe*) override { return read(); }
  const Fields& trailers() const override { return trailers_; }
  void write_body(std::string_view bytes) override { write(bytes); }
  void finish(const Fields& trailers) override { end_output(trailers); }
  void flush() override { schedule_output(); }
  Backlog backlog() const override { return unsent(); }
};

}  // namespace retry_proxy::http2
