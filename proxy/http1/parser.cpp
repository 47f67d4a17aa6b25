#include "proxy/http1/parser.hpp"

#include <boost/beast/http/basic_parser.hpp>
#include <cassert>
#include <limits>
#include <set>
#include <utility>

namespace retry_proxy::http1 {

namespace beast = boost::beast;
namespace http = beast::http;
using beast::error_code;

// Beast's parser for either direction, and what its callbacks found.
class Parser::Grammar {
 public:
  virtual ~Grammar() = default;
  // Takes what it can from the first `most` bytes of input. Returns false if they are malformed.
  virtual bool feed(ByteQueue& input, std::size_t most) = 0;
  virtual bool head_done() const = 0;
  virtual bool message_done() const = 0;
  virtual bool is_chunked() const = 0;
  // Completes the head and checks what Beast does not.
  virtual std::optional<Refusal> finish_head(HopFacts& hop) = 0;

  std::string_view chunk;
  bool saw_last_chunk = false;
  Fields trailers;
};

namespace {

void remove_fields_named_in(std::string_view list, Fields& fields) {
  if (list.empty()) return;
  std::set<std::string> names;
  while (!list.empty()) names.insert(to_lower(next_item(list)));
  fields.remove_if([&](std::string_view name) { return names.contains(to_lower(name)); });
}

template <bool is_request>
class BeastGrammar : public Parser::Grammar, protected http::basic_parser<is_request> {
 public:
  explicit BeastGrammar(Head& head) : head_(head) {
    // Beast's limits depend on how the bytes were split, so Parser counts for itself.
    this->header_limit(std::numeric_limits<std::uint32_t>::max());
    this->body_limit(boost::none);
    head.fields.reserve(16, 512);
  }

  bool feed(ByteQueue& input, std::size_t most) override {
    if (input.empty()) return true;  // Beast would do arithmetic on a null pointer
    error_code error;
    input.take(this->put(boost::asio::buffer(input.view().substr(0, most)), error));
    return !error || error == http::error::need_more;
  }
  bool head_done() const override { return this->is_header_done(); }
  bool message_done() const override { return this->is_done(); }
  bool is_chunked() const override { return this->chunked(); }

  std::optional<Refusal> finish_head(HopFacts& hop) override {
    // Beast would take an unknown coding for "no body", and leave the body to be read as the next message.
    if (codings_ > 0 && (!this->chunked() || !ends_in_chunked_ || version_ < 11))
      return Refusal{400, "the body's framing is ambiguous"};
    if (codings_ > 1) return Refusal{501, "no transfer coding but chunked is supported"};
    if (const auto length = this->content_length()) head_.content_length = *length;
    head_.has_body = !this->is_done();
    if (!this->upgrade() || version_ < 11) head_.upgrade.clear();
    remove_fields_named_in(connection_fields_, head_.fields);
    hop.keep_alive = this->keep_alive();
    hop.keep_alive_timeout = keep_alive_timeout_;
    return std::nullopt;
  }

 protected:
  virtual void on_head_field(http::field id, std::string_view name, std::string_view value) {
    if (id == http::field::connection) note_connection_options(value);
    if (id == http::field::keep_alive) note_keep_alive(value);
    if (id == http::field::upgrade) head_.upgrade = value;
    if (id == http::field::transfer_encoding) note_codings(value);
    if (!is_hop_by_hop(name)) head_.fields.add(name, value);
  }

  int version_ = 11;

 private:
  void note_connection_options(std::string_view list) {
    while (!list.empty()) {
      const std::string_view option = next_item(list);
      if (!is_hop_by_hop(option) && !iequals(option, "close")) connection_fields_.append(option).append(",");
    }
  }

  void note_codings(std::string_view list) {
    do {
      ends_in_chunked_ = iequals(next_item(list), "chunked");
      ++codings_;
    } while (!list.empty());
  }

  void note_keep_alive(std::string_view list) {
    while (!list.empty()) {
      std::string_view parameter = next_item(list);
      if (!iequals(next_item(parameter, '='), "timeout")) continue;
      if (const auto seconds = parse_number<std::uint16_t>(trim(parameter))) {
        keep_alive_timeout_ = std::chrono::seconds(*seconds);
      }
    }
  }

  void on_field_impl(http::field id, beast::string_view name, beast::string_view value,
                     error_code& error) override {
    if (!this->is_header_done()) return on_head_field(id, name, value);
    on_trailer_field_impl(id, name, value, error);
  }
  // Newer Beast calls this itself. It is not marked as an override because that of Boost 1.81 lacks it.
  void on_trailer_field_impl(http::field id, beast::string_view name, beast::string_view value, error_code&) {
    if (!is_hop_by_hop(name) && id != http::field::host) trailers.add(name, value);
  }
  void on_chunk_header_impl(std::uint64_t size, beast::string_view, error_code&) override {
    saw_last_chunk = size == 0;
  }
  std::size_t on_chunk_body_impl(std::uint64_t, beast::string_view body, error_code&) override {
    chunk = body;
    return body.size();
  }
  void on_request_impl(http::verb, beast::string_view, beast::string_view, int, error_code&) override {}
  void on_response_impl(int, beast::string_view, int, error_code&) override {}
  void on_header_impl(error_code&) override {}
  void on_body_init_impl(const boost::optional<std::uint64_t>&, error_code&) override {}
  std::size_t on_body_impl(beast::string_view, error_code&) override { return 0; }
  void on_finish_impl(error_code&) override {}

  Head& head_;
  std::string connection_fields_;
  Timeout keep_alive_timeout_;
  int codings_ = 0;
  bool ends_in_chunked_ = false;
};

class RequestGrammar final : public BeastGrammar<true> {
 public:
  explicit RequestGrammar(RequestHead& request) : BeastGrammar(request), request_(request) {}

  bool feed(ByteQueue& input, std::size_t most) override {
    // Real clients send a blank line after a body, and Beast refuses it.
    for (; !got_some() && most >= 2 && input.view().starts_with("\r\n"); most -= 2) input.take(2);
    if (!got_some() && input.view().substr(0, most) == "\r") return true;
    return BeastGrammar::feed(input, most);
  }

  std::optional<Refusal> finish_head(HopFacts& hop) override {
    if (auto refusal = BeastGrammar::finish_head(hop)) return refusal;
    if (hosts_ > 1 || (hosts_ == 0 && version_ >= 11)) return Refusal{400, "a request needs one Host header"};
    if (expects_other_) return unknown_expectation;
    hop.expects_continue = expects_continue_ && version_ >= 11 && request_.has_body;
    // A tunnel that speaks HTTP/2 would carry requests past every route.
    if (request_.has_body || to_lower(request_.upgrade).find("h2") != std::string::npos)
      request_.upgrade.clear();
    take_authority_from_target();
    return find_fault(request_);
  }

 private:
  void take_authority_from_target() {
    std::string& target = request_.target;
    if (!istarts_with(target, "http://") && !istarts_with(target, "https://")) return;
    const std::size_t start = target.find("//") + 2;
    const std::size_t end = std::min(target.find_first_of("/?", start), target.size());
    request_.authority = target.substr(start, end - start);
    target.erase(0, end);
    if (!target.starts_with('/')) target.insert(0, "/");
  }

  void on_request_impl(http::verb, beast::string_view method, beast::string_view target, int version,
                       error_code&) override {
    request_.method = method;
    request_.target = target;
    request_.version = version == 10 ? "1.0" : "1.1";
    version_ = version;
  }

  void on_head_field(http::field id, std::string_view name, std::string_view value) override {
    if (id == http::field::host) {
      request_.authority = value;
      ++hosts_;
    } else if (id == http::field::expect) {
      (iequals(value, "100-continue") ? expects_continue_ : expects_other_) = true;
    } else {
      BeastGrammar::on_head_field(id, name, value);
    }
  }

  RequestHead& request_;
  int hosts_ = 0;
  bool expects_continue_ = false;
  bool expects_other_ = false;
};

class ResponseGrammar final : public BeastGrammar<false> {
 public:
  ResponseGrammar(ResponseHead& response, bool answers_head_request)
      : BeastGrammar(response), response_(response) {
    skip(answers_head_request);
  }

  bool feed(ByteQueue& input, std::size_t most) override {
    // Real servers end the line right after the status, and Beast insists on a space there.
    constexpr std::size_t status_end = std::string_view("HTTP/1.1 200").size();
    if (!got_some()) {
      const std::string_view start = input.view().substr(0, std::min(most, status_end + 2));
      if (start.size() < status_end + 2) return std::string_view("HTTP/").starts_with(start.substr(0, 5));
      if (start.ends_with("\r\n") && start.find('\n') > status_end) {
        ByteQueue mended;
        mended.append(start.substr(0, status_end));
        mended.append(" \r\n");
        input.take(start.size());
        most -= start.size();
        if (!BeastGrammar::feed(mended, mended.size()) || !mended.empty()) return false;
      }
    }
    return BeastGrammar::feed(input, most);
  }

  std::optional<Refusal> finish_head(HopFacts& hop) override {
    if (response_.status < 100) return Refusal{400, "the status is under 100"};
    return BeastGrammar::finish_head(hop);
  }

 private:
  void on_response_impl(int status, beast::string_view reason, int version, error_code&) override {
    response_.status = status;
    response_.reason = reason;
    version_ = version;
  }

  ResponseHead& response_;
};

}  // namespace

Parser::Parser(RequestHead& request, std::size_t limit)
    : head_(request), grammar_(std::make_unique<RequestGrammar>(request)), limit_(limit) {}

Parser::Parser(ResponseHead& response, std::size_t limit, bool answers_head_request)
    : head_(response),
      grammar_(std::make_unique<ResponseGrammar>(response, answers_head_request)),
      limit_(limit) {}

Parser::~Parser() = default;

Parser::Status Parser::read_head(ByteQueue& input) {
  assert(framing_ == Framing::head);
  const std::size_t offered = input.size();
  const std::size_t room = limit_ - head_bytes_;
  if (!grammar_->feed(input, room)) return refuse({400, "the head is malformed"});
  if (grammar_->head_done()) return finish_head();
  head_bytes_ += offered - input.size();
  return offered >= room ? refuse(head_too_large) : Status::need_more;
}

Parser::Status Parser::finish_head() {
  if (const auto refusal = grammar_->finish_head(hop_)) return refuse(*refusal);
  if (head_.has_body && grammar_->is_chunked()) {
    framing_ = Framing::chunked;
    return Status::done;
  }
  grammar_.reset();
  remaining_ = head_.content_length.value_or(0);
  framing_ = head_.content_length ? Framing::length : Framing::until_close;
  if (!head_.has_body) framing_ = Framing::done;
  head_.ends_at_close = framing_ == Framing::until_close;
  return Status::done;
}

Parser::Status Parser::refuse(Refusal refusal) {
  refusal_ = refusal;
  framing_ = Framing::broken;
  return Status::refused;
}

Piece Parser::read_body(ByteQueue& input) {
  assert(framing_ != Framing::head);
  if (framing_ == Framing::done) return {Piece::end};
  if (framing_ == Framing::broken) return {Piece::broken};
  if (input.empty()) return {Piece::pending};
  if (framing_ == Framing::chunked) return read_chunk(input);
  if (framing_ == Framing::until_close) return {Piece::data, input.take()};
  const std::string_view bytes = input.take(remaining_);
  skip(bytes.size());
  return {Piece::data, bytes};
}

Piece Parser::read_chunk(ByteQueue& input) {
  while (!input.empty()) {
    const std::size_t offered = input.size();
    // Beast fails an assertion if it is twice shown an unfinished last chunk at the start of a body. So it
    // sees none until there are enough bytes for "0\r\n\r\n".
    if (!has_read_chunk_ && offered < 5 && input.view().starts_with('0')) break;
    // Beast takes a size line only when it is whole, but newer versions take trailers a line at a time. So
    // the trailers taken so far count against the limit.
    const std::size_t room = limit_ - trailer_bytes_;
    const bool well_formed = grammar_->feed(input, room);
    if (grammar_->saw_last_chunk) trailer_bytes_ += offered - input.size();
    has_read_chunk_ = has_read_chunk_ || input.size() < offered;
    if (!grammar_->chunk.empty()) return {Piece::data, std::exchange(grammar_->chunk, {})};
    if (well_formed && grammar_->message_done()) {
      trailers_ = std::move(grammar_->trailers);
      framing_ = Framing::done;
      return {Piece::end};
    }
    const bool stuck = input.size() == offered;
    if (!well_formed || (stuck && offered >= room)) {
      framing_ = Framing::broken;
      return {Piece::broken};
    }
    if (stuck) break;
  }
  return {Piece::pending};
}

void Parser::skip(std::size_t count) {
  assert(count <= plain_bytes_ahead());
  remaining_ -= count;
  if (remaining_ == 0) framing_ = Framing::done;
}

Piece::Kind Parser::close_input() {
  if (framing_ == Framing::until_close) framing_ = Framing::done;
  return body_done() ? Piece::end : Piece::broken;
}

}  // namespace retry_proxy::http1
