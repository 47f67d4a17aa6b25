#include "proxy/http2/channel.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cassert>
#include <utility>

namespace retry_proxy::http2 {
namespace {

// A head of up to this many times the limit is read to its end, so that the error can name the limit. A
// larger one is not worth the work, and its stream is reset.
constexpr std::size_t hopeless_head_factor = 4;
// Output doubles its room up to this, and then takes only what it needs.
constexpr std::size_t most_doubled_output = 16 << 10;

// No value may be sent on with a space at either end, or a control byte. A gRPC message is percent-encoded,
// and so can keep both.
std::string clean_grpc_message(std::string_view value) {
  std::string encoded;
  for (std::size_t i = 0; i < value.size(); ++i) {
    const auto byte = static_cast<unsigned char>(value[i]);
    const bool is_at_an_end = i == 0 || i + 1 == value.size();
    const bool is_plain = byte != 0x7f && (byte > ' ' || (byte == ' ' && !is_at_an_end));
    encoded += is_plain ? std::string(1, value[i]) : fmt::format("%{:02X}", byte);
  }
  return encoded;
}

inline void add_clean(Fields& fields, std::string_view name, std::string_view value) {
  if (name == "grpc-message") return fields.add(name, clean_grpc_message(value));
  fields.add(name, trim(value));
}

}  // namespace

void Channel::open(std::int32_t id, Head& incoming_head) {
  id_ = id;
  incoming_head_ = &incoming_head;
  session_.attach(id, *this);
}

void Channel::leave(std::uint32_t error) {
  session_.detach(id_);
  input_.narrow();
  if (closed_) return;
  nghttp2_submit_rst_stream(session_.handle(), NGHTTP2_FLAG_NONE, id_, error);
  session_.wake_later();
}

void Channel::wake_task() {
  if (task_ != nullptr) task_->wake();
}

bool Channel::on_field(std::string_view name, std::string_view value) {
  // A field counts as its HTTP/1.1 line would, so that the limit is the same in both protocols.
  field_bytes_ += name.size() + value.size() + 4;
  if (field_bytes_ > session_.header_limit()) {
    fields_too_large_ = true;
    // The refusal of a gRPC call must be a gRPC status, and some libraries name the type last.
    if (!has_head_ && name == "content-type") incoming_head_->fields.set(name, trim(value));
    return !has_head_ && field_bytes_ <= hopeless_head_factor * session_.header_limit();
  }
  if (has_head_) {
    if (!is_hop_by_hop(name) && name != "host") add_clean(trailers_, name, value);
  } else if (name.starts_with(':') || name == "host") {
    on_pseudo_field(name, value);
  } else if (name == "content-length") {
    incoming_head_->content_length = parse_number<std::uint64_t>(value);
  } else if (!is_hop_by_hop(name)) {
    add_clean(incoming_head_->fields, name, value);
  }
  return true;
}

void Channel::on_fields_end(bool ends_stream) {
  field_bytes_ = 0;
  if (has_head_) return;
  incoming_head_->has_body = !ends_stream;
  input_.expect(incoming_head_->content_length);
  has_head_ = on_head_end();
  wake_task();
}

void Channel::on_data(std::string_view bytes) {
  input_.append(bytes);
  wake_task();
}

void Channel::on_input_end() {
  input_ended_ = true;
  wake_task();
}

void Channel::on_head_sent() {
  // An interim head is sent before the output has begun, and does not count.
  head_sent_ = output_begun_;
  if (!has_head_ && input_.take_head_start()) give_credit();
  wake_task();
}

void Channel::on_output_end() {
  output_ended_ = true;
  wake_task();
}

void Channel::on_close(std::optional<std::uint32_t> error) {
  if (std::exchange(closed_, true)) return;
  close_error_ = error;
  wake_task();
}

Piece Channel::read() {
  if (!closed_ && !input_ended_) give_credit();
  if (!input_.empty()) return {Piece::data, input_.take()};
  if (!closed_ && !input_ended_) return {Piece::pending};
  input_.narrow();
  return {input_ended_ ? Piece::end : Piece::broken};
}

void Channel::give_credit() {
  // Only nghttp2 knows what padding has used up.
  const std::int32_t left = nghttp2_session_get_stream_local_window_size(session_.handle(), id_);
  const auto credit = static_cast<std::int32_t>(input_.grant(std::max(left, 0), session_.now()));
  if (credit == 0) return;
  nghttp2_submit_window_update(session_.handle(), NGHTTP2_FLAG_NONE, id_, credit);
  session_.wake_later();
}

const nghttp2_data_provider* Channel::begin_output(bool has_body) {
  static constexpr nghttp2_data_provider provider{.read_callback = provide};
  assert(!output_begun_);
  output_begun_ = has_news_for_session_ = true;
  if (has_body) return &provider;
  output_trailers_.emplace();
  return nullptr;
}

void Channel::write(std::string_view bytes) {
  assert(output_begun_ && !output_trailers_);
  if (closed_) return;
  output_.erase(output_.begin(),
                output_.begin() + static_cast<std::ptrdiff_t>(std::exchange(output_taken_, 0)));
  if (const std::size_t size = output_.size() + bytes.size(); size > output_.capacity())
    output_.reserve(std::max(size, std::min(2 * output_.capacity(), most_doubled_output)));
  output_.insert(output_.end(), bytes.begin(), bytes.end());
  has_news_for_session_ = true;
}

void Channel::end_output(const Fields& trailers) {
  assert(output_begun_ && !output_trailers_);
  output_trailers_ = trailers;
  has_news_for_session_ = true;
}

void Channel::schedule_output() {
  if (!std::exchange(has_news_for_session_, false) || closed_) return;
  nghttp2_session_resume_data(session_.handle(), id_);
  session_.wake_later();
}

Backlog Channel::unsent() const {
  if (output_ended_ || !output_begun_) return {};
  return {output_.size() - output_taken_, !head_sent_ || output_trailers_.has_value(), closed_};
}

ssize_t Channel::provide(nghttp2_session* handle, std::int32_t id, std::uint8_t* into, std::size_t most,
                         std::uint32_t* flags, nghttp2_data_source*, void* session) {
  Channel* channel = static_cast<Session*>(session)->find(id);
  if (channel == nullptr) return NGHTTP2_ERR_DEFERRED;
  const std::string_view output(channel->output_.data(), channel->output_.size());
  const auto size =
      static_cast<ssize_t>(output.copy(reinterpret_cast<char*>(into), most, channel->output_taken_));
  channel->output_taken_ += size;
  if (size > 0) channel->wake_task();
  if (channel->output_taken_ < channel->output_.size()) return size;

  std::vector<char>().swap(channel->output_);
  channel->output_taken_ = 0;
  if (!channel->output_trailers_) return size > 0 ? size : ssize_t{NGHTTP2_ERR_DEFERRED};
  *flags |= NGHTTP2_DATA_FLAG_EOF;
  if (!channel->output_trailers_->empty()) {
    *flags |= NGHTTP2_DATA_FLAG_NO_END_STREAM;
    const HeaderList trailers({}, *channel->output_trailers_);
    nghttp2_submit_trailer(handle, id, trailers.data(), trailers.size());
  }
  return size;
}

}  // namespace retry_proxy::http2
