#pragma once

#include <optional>
#include <string>

#include "proxy/http2/session.hpp"

namespace retry_proxy::http2 {

// One stream's bodies and trailers in both directions, for either end of a connection.
class Channel {
 public:
  explicit Channel(Session& session) : session_(session) {}
  Channel(const Channel&) = delete;
  Channel& operator=(const Channel&) = delete;
  virtual ~Channel() = default;

  // From the session. False from on_field() resets the stream.
  bool on_field(std::string_view name, std::string_view value);
  void on_fields_end(bool ends_stream);
  void on_data(std::string_view bytes);
  void on_input_end();
  void on_head_sent();
  void on_output_end();
  // No error code: the whole connection ended.
  void on_close(std::optional<std::uint32_t> error);

  void wake_task();

 protected:
  virtual void on_pseudo_field(std::string_view name, std::string_view value) = 0;
  // Returns whether the head was the final one.
  virtual bool on_head_end() = 0;

  void open(std::int32_t id, Head& incoming_head);
  // Resets the stream with this code unless it is over, and leaves the session.
  void leave(std::uint32_t error);
  // What to submit with a head.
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
  bool has_head_ = false;
  bool fields_too_large_ = false;
  bool input_ended_ = false;
  bool head_sent_ = false;
  bool output_ended_ = false;
  bool closed_ = false;

 private:
  static ssize_t provide(nghttp2_session* handle, std::int32_t id, std::uint8_t* into, std::size_t most,
                         std::uint32_t* flags, nghttp2_data_source* source, void* session);

  Head* incoming_head_ = nullptr;
  std::string input_;
  std::string lent_input_;
  std::string output_;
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
