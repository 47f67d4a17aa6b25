#include "proxy/http2/session.hpp"

#include <array>
#include <cassert>

#include "proxy/http2/channel.hpp"
#include "proxy/net/block_cache.hpp"

namespace retry_proxy::http2 {
namespace {

constexpr std::int32_t connection_window = 16 << 20;
// A peer that provokes frames and never reads them would otherwise fill the memory.
constexpr std::size_t most_queued_frames = 8 * max_concurrent_streams;

std::uint8_t* bytes_of(std::string_view text) {
  return reinterpret_cast<std::uint8_t*>(const_cast<char*>(text.data()));
}

std::string_view text_of(const std::uint8_t* bytes, std::size_t size) {
  return {reinterpret_cast<const char*>(bytes), size};
}

// nghttp2 allocates for each header, and does not say how large a block was when it frees it.
nghttp2_mem cached_memory{
    .malloc = [](std::size_t size, void*) { return BlockCache::allocate(size); },
    .free = [](void* block, void*) { BlockCache::release(block); },
    .calloc = [](std::size_t count, std::size_t size, void*) { return std::calloc(count, size); },
    .realloc = [](void* block, std::size_t size, void*) { return std::realloc(block, size); }};

bool ends_stream(const nghttp2_frame& frame) {
  return (frame.hd.type == NGHTTP2_HEADERS || frame.hd.type == NGHTTP2_DATA) &&
         (frame.hd.flags & NGHTTP2_FLAG_END_STREAM) != 0;
}

}  // namespace

HeaderList::HeaderList(std::initializer_list<Field> pseudo_fields, const Fields& fields,
                       std::optional<std::uint64_t> content_length) {
  list_.reserve(pseudo_fields.size() + fields.size() + 2);  // the length and gRPC's "te" may follow
  for (const Field field : pseudo_fields) add(field.name, field.value);
  for (const Field field : fields) add(field.name, field.value);
  if (content_length) add("content-length", length_ = std::to_string(*content_length));
}

void HeaderList::add(std::string_view name, std::string_view value) {
  list_.push_back({bytes_of(name), bytes_of(value), name.size(), value.size(), NGHTTP2_NV_FLAG_NONE});
}

struct Session::Callbacks {
  static Session& session(void* self) { return *static_cast<Session*>(self); }

  static int begin_headers(nghttp2_session*, const nghttp2_frame* frame, void* self) {
    if (frame->headers.cat == NGHTTP2_HCAT_REQUEST) session(self).on_new_stream(frame->hd.stream_id);
    return 0;
  }

  static int header(nghttp2_session*, const nghttp2_frame* frame, const std::uint8_t* name,
                    std::size_t name_size, const std::uint8_t* value, std::size_t value_size, std::uint8_t,
                    void* self) {
    Channel* channel = session(self).find(frame->hd.stream_id);
    const bool accepted =
        channel == nullptr || channel->on_field(text_of(name, name_size), text_of(value, value_size));
    return accepted ? 0 : NGHTTP2_ERR_TEMPORAL_CALLBACK_FAILURE;
  }

  // Text that HTTP/1.1 could not carry safely ends its stream, rather than being dropped or passed on. A gRPC
  // message that its server did not encode must not cost the call its status, so the channel encodes that.
  static int invalid_header(nghttp2_session* handle, const nghttp2_frame* frame, const std::uint8_t* name,
                            std::size_t name_size, const std::uint8_t* value, std::size_t value_size,
                            std::uint8_t flags, void* self) {
    if (text_of(name, name_size) == "grpc-message")
      return header(handle, frame, name, name_size, value, value_size, flags, self);
    nghttp2_submit_rst_stream(handle, NGHTTP2_FLAG_NONE, frame->hd.stream_id, NGHTTP2_PROTOCOL_ERROR);
    return NGHTTP2_ERR_TEMPORAL_CALLBACK_FAILURE;
  }

  static int data(nghttp2_session* handle, std::uint8_t, std::int32_t id, const std::uint8_t* bytes,
                  std::size_t size, void* self) {
    // The connection's credit goes back at once, or a stream that waits would starve the others.
    nghttp2_session_consume_connection(handle, size);
    if (Channel* channel = session(self).find(id)) channel->on_data(text_of(bytes, size));
    return 0;
  }

  static int frame_received(nghttp2_session*, const nghttp2_frame* frame, void* self) {
    if (Channel* channel = session(self).find(frame->hd.stream_id)) {
      if (frame->hd.type == NGHTTP2_HEADERS) channel->on_fields_end(ends_stream(*frame));
      if (ends_stream(*frame)) channel->on_input_end();
    }
    session(self).on_frame(*frame);
    return 0;
  }

  static int frame_sent(nghttp2_session*, const nghttp2_frame* frame, void* self) {
    Channel* channel = session(self).find(frame->hd.stream_id);
    if (channel != nullptr && frame->hd.type == NGHTTP2_HEADERS) channel->on_head_sent();
    if (channel != nullptr && ends_stream(*frame)) channel->on_output_end();
    return 0;
  }

  // nghttp2 leaves a stream open when it cannot send the response's head.
  static int frame_not_sent(nghttp2_session* handle, const nghttp2_frame* frame, int error, void*) {
    if (frame->hd.type == NGHTTP2_HEADERS && error == NGHTTP2_ERR_FRAME_SIZE_ERROR) {
      nghttp2_submit_rst_stream(handle, NGHTTP2_FLAG_NONE, frame->hd.stream_id, NGHTTP2_INTERNAL_ERROR);
    }
    return 0;
  }

  static int stream_closed(nghttp2_session*, std::int32_t id, std::uint32_t error, void* self) {
    if (Channel* channel = session(self).find(id)) channel->on_close(error);
    return 0;
  }

  static nghttp2_session* make_handle(Session& owner, Role role) {
    nghttp2_session_callbacks* callbacks = nullptr;
    nghttp2_option* options = nullptr;
    if (nghttp2_session_callbacks_new(&callbacks) != 0 || nghttp2_option_new(&options) != 0)
      throw std::bad_alloc();
    nghttp2_session_callbacks_set_on_begin_headers_callback(callbacks, begin_headers);
    nghttp2_session_callbacks_set_on_header_callback(callbacks, header);
    nghttp2_session_callbacks_set_on_invalid_header_callback(callbacks, invalid_header);
    nghttp2_session_callbacks_set_on_data_chunk_recv_callback(callbacks, data);
    nghttp2_session_callbacks_set_on_frame_recv_callback(callbacks, frame_received);
    nghttp2_session_callbacks_set_on_frame_send_callback(callbacks, frame_sent);
    nghttp2_session_callbacks_set_on_frame_not_send_callback(callbacks, frame_not_sent);
    nghttp2_session_callbacks_set_on_stream_close_callback(callbacks, stream_closed);
    nghttp2_option_set_no_auto_window_update(options, 1);
    nghttp2_option_set_no_closed_streams(options, 1);
    // gRPC's libraries send values with a space at either end, and take them. Channel mends these.
    nghttp2_option_set_no_rfc9113_leading_and_trailing_ws_validation(options, 1);
    nghttp2_option_set_max_send_header_block_length(options, 4 * owner.header_limit_ + ByteQueue::block_size);

    nghttp2_session* handle = nullptr;
    (role == Role::server ? nghttp2_session_server_new3 : nghttp2_session_client_new3)(
        &handle, callbacks, &owner, options, &cached_memory);
    nghttp2_option_del(options);
    nghttp2_session_callbacks_del(callbacks);
    if (handle == nullptr) throw std::bad_alloc();
    return handle;
  }
};

Session::Session(Loop& loop, Role role, std::unique_ptr<Wire> wire, std::size_t header_limit)
    : Task(loop), wire_(std::move(wire)), header_limit_(header_limit) {
  handle_ = Callbacks::make_handle(*this, role);
  const std::array<nghttp2_settings_entry, 3> settings{{
      {NGHTTP2_SETTINGS_INITIAL_WINDOW_SIZE, Intake::first_window},
      {NGHTTP2_SETTINGS_MAX_HEADER_LIST_SIZE, static_cast<std::uint32_t>(header_limit)},
      role == Role::server
          ? nghttp2_settings_entry{NGHTTP2_SETTINGS_MAX_CONCURRENT_STREAMS, max_concurrent_streams}
          : nghttp2_settings_entry{NGHTTP2_SETTINGS_ENABLE_PUSH, 0},
  }};
  nghttp2_submit_settings(handle_, NGHTTP2_FLAG_NONE, settings.data(), settings.size());
  nghttp2_session_set_local_window_size(handle_, NGHTTP2_FLAG_NONE, 0, connection_window);
  wire_->transport().set_task(this);
  wake();
}

Session::~Session() {
  assert(channels_.empty());
  nghttp2_session_del(handle_);
}

Channel* Session::find(std::int32_t id) const {
  if (id == last_found_.first) return last_found_.second;
  const auto found = channels_.find(id);
  if (found == channels_.end()) return nullptr;
  last_found_ = *found;
  return found->second;
}

bool Session::transfer() {
  const bool input_open = receive();
  const bool output_open = send();
  const bool has_business =
      nghttp2_session_want_read(handle_) != 0 || nghttp2_session_want_write(handle_) != 0;
  if (input_open && output_open && has_business) return true;
  end_channels();
  return false;
}

bool Session::take_in(std::string_view bytes) {
  return nghttp2_session_mem_recv(handle_, bytes_of(bytes), bytes.size()) >= 0;
}

bool Session::receive() {
  while (true) {
    const std::string_view bytes = wire_->input().take();
    const bool malformed = !bytes.empty() && !take_in(bytes);
    if (malformed || nghttp2_session_get_outbound_queue_size(handle_) > most_queued_frames) {
      nghttp2_session_terminate_session(handle_, NGHTTP2_PROTOCOL_ERROR);
      return false;
    }
    const IoStatus status = wire_->fill();
    if (status != IoStatus::ok) return status == IoStatus::blocked;
  }
}

bool Session::send() {
  while (true) {
    // Small frames are gathered into one write. While the wire is full, the rest stay with their streams,
    // whose writers then see a backlog.
    if (wire_->backlog().bytes >= ByteQueue::block_size / 2) {
      wire_->flush();
      if (wire_->backlog().bytes > 0) break;
    }
    const std::uint8_t* bytes = nullptr;
    const ssize_t size = nghttp2_session_mem_send(handle_, &bytes);
    if (size < 0) return false;
    if (size == 0) break;
    wire_->write(text_of(bytes, size));
  }
  wire_->flush();
  return !wire_->write_failed();
}

void Session::end_channels() {
  for (const auto& [id, channel] : channels_) channel->on_close(std::nullopt);
}

Failure Session::cause_of_end() const {
  if (wire_->read_status() == IoStatus::failed || wire_->write_failed()) return wire_->transport().failure();
  if (wire_->read_status() != IoStatus::ok) return {Fault::closed_early};
  return {Fault::malformed, "HTTP/2 protocol error"};
}

}  // namespace retry_proxy::http2
