#include "proxy/http1/head_reader.hpp"

#include <set>

namespace retry_proxy::http1 {
namespace {

constexpr Refusal ambiguous_framing{400, "the body's framing is ambiguous"};
constexpr Refusal not_one_host{400, "a request needs one Host header"};
constexpr Refusal unknown_coding{501, "no transfer coding but chunked is supported"};

void remove_fields_named_in(std::string_view list, Fields& fields) {
  if (list.empty()) return;
  std::set<std::string> names;
  while (!list.empty()) names.insert(to_lower(next_item(list)));
  fields.remove_if([&](std::string_view name) { return names.contains(to_lower(name)); });
}

void take_authority_from_target(RequestHead& request) {
  std::string& target = request.target;
  if (!istarts_with(target, "http://") && !istarts_with(target, "https://")) return;
  const std::size_t start = target.find("//") + 2;
  const std::size_t end = std::min(target.find_first_of("/?", start), target.size());
  request.authority = target.substr(start, end - start);
  target.erase(0, end);
  if (!target.starts_with('/')) target.insert(0, "/");
}

// A tunnel that speaks HTTP/2 would carry requests past every route.
bool names_http2(std::string_view protocols) { return to_lower(protocols).find("h2") != std::string::npos; }

std::string without_http2(std::string_view protocols) {
  std::string kept;
  while (!protocols.empty()) {
    const std::string_view protocol = next_item(protocols);
    if (!protocol.empty() && !names_http2(protocol)) kept.append(kept.empty() ? "" : ", ").append(protocol);
  }
  return kept;
}

}  // namespace

HeadReader::HeadReader(RequestHead& request) : head_(request), request_(&request) {
  head_.fields.reserve(16, 512);
}

HeadReader::HeadReader(ResponseHead& response, bool answers_head_request)
    : head_(response), response_(&response), answers_head_request_(answers_head_request) {
  head_.fields.reserve(16, 512);
}

bool HeadReader::could_go_on(std::string_view unfinished_line) const {
  if (version_) return true;
  return request_ != nullptr ? could_begin_request_line(unfinished_line)
                             : could_begin_status_line(unfinished_line);
}

bool HeadReader::take(const Line& line) {
  if (!version_) return take_first_line(line);
  const FieldLine field =
      read_field_line(line, request_ != nullptr ? Strictness::strict : Strictness::lenient);
  if (field.kind == FieldLine::malformed) return false;
  if (field.kind == FieldLine::fold) return take_fold(field.value);
  // It may be a misspelt length, or the start of a body that no blank line came before.
  if (field.kind == FieldLine::misnamed) has_doubtful_line_ = true;
  role_ = field.kind == FieldLine::field ? role_of(field.name) : Role::dropped;
  take_value(field.name, field.value);
  return role_ == Role::passed_on || request_ == nullptr || (hosts_ <= 1 && !framing_.has_bad_length);
}

Refusal HeadReader::fault() const {
  if (hosts_ > 1) return not_one_host;
  return request_ != nullptr && framing_.has_bad_length ? ambiguous_framing : malformed_head;
}

bool HeadReader::take_first_line(const Line& line) {
  if (line.text.empty() || line.had_inner_cr) has_doubtful_line_ = true;
  // Real peers send a blank line after a body.
  if (line.text.empty()) return true;
  version_ =
      request_ != nullptr ? read_request_line(line.text, *request_) : read_status_line(line.text, *response_);
  return version_.has_value();
}

HeadReader::Role HeadReader::role_of(std::string_view name) const {
  if (request_ != nullptr && iequals(name, "Host")) return Role::host;
  if (request_ != nullptr && iequals(name, "Expect")) return Role::expectation;
  if (!is_hop_by_hop(name)) return Role::passed_on;
  if (iequals(name, "Content-Length")) return Role::length;
  if (iequals(name, "Transfer-Encoding")) return Role::coding;
  if (iequals(name, "Connection")) return Role::connection;
  if (iequals(name, "Proxy-Connection")) return Role::proxy_connection;
  if (iequals(name, "Keep-Alive")) return Role::keep_alive;
  return iequals(name, "Upgrade") ? Role::upgrade : Role::dropped;
}

void HeadReader::take_value(std::string_view name, std::string_view value) {
  switch (role_) {
    case Role::passed_on: return head_.fields.add(name, value);
    case Role::length: return framing_.note_lengths(value);
    case Role::coding: return framing_.note_codings(value);
    case Role::connection:
    case Role::proxy_connection: return connection_.note_options(value, role_ == Role::connection);
    case Role::keep_alive: return connection_.note_keep_alive(value);
    case Role::upgrade:
      if (!head_.upgrade.empty() && !value.empty())
        head_.upgrade += head_.upgrade.ends_with(',') ? " " : ", ";
      head_.upgrade += value;
      return;
    case Role::host:
      request_->authority = value;
      ++hosts_;
      return;
    case Role::expectation:
      (iequals(value, "100-continue") ? expects_continue_ : expects_other_) = true;
      return;
    case Role::none:
    case Role::dropped: return;
  }
}

bool HeadReader::take_fold(std::string_view more) {
  if (role_ == Role::none) return false;
  if (more.empty()) {
    // The server may have meant it for the blank line that ends the head.
    has_doubtful_line_ = true;
    return true;
  }
  // A reader that does not unfold would find another body, or another host.
  if (role_ == Role::length || role_ == Role::coding || role_ == Role::host) return false;
  if (role_ == Role::passed_on) {
    head_.fields.extend_last(more);
  } else {
    take_value({}, more);
  }
  return true;
}

std::optional<Refusal> HeadReader::finish(HopFacts& hop) {
  remove_fields_named_in(connection_.named_fields, head_.fields);
  hop.keep_alive = !connection_.says_close && (version_ == Version::http11 || connection_.says_keep_alive);
  hop.keep_alive_timeout = connection_.keep_alive_timeout;
  hop.is_chunked = framing_.chunked_codings > 0;
  return request_ != nullptr ? finish_request(hop) : finish_response(hop);
}

std::optional<Refusal> HeadReader::finish_request(HopFacts& hop) {
  const bool is_http11 = version_ == Version::http11;
  const bool is_soundly_chunked =
      framing_.ends_in_chunked && framing_.chunked_codings == 1 && !framing_.length && is_http11;
  if (framing_.codings > 0 && !is_soundly_chunked) return ambiguous_framing;
  if (framing_.codings > 1) return unknown_coding;
  if (connection_.has_bad_option) return malformed_head;
  head_.content_length = framing_.length;
  head_.has_body = hop.is_chunked || framing_.length > 0U;

  if (hosts_ == 0 && is_http11) return not_one_host;
  if (expects_other_) return unknown_expectation;
  hop.expects_continue = expects_continue_ && is_http11 && head_.has_body;
  if (!connection_.says_upgrade || !is_http11 || names_http2(head_.upgrade)) head_.upgrade.clear();
  take_authority_from_target(*request_);
  return find_fault(*request_);
}

std::optional<Refusal> HeadReader::finish_response(HopFacts& hop) {
  const int status = response_->status;
  const bool may_have_body = !answers_head_request_ && !is_bodiless(status);
  const bool is_ambiguous = framing_.has_bad_length || (hop.is_chunked && framing_.length);
  if (may_have_body && is_ambiguous) return ambiguous_framing;
  if (may_have_body && framing_.has_unknown_coding) return unknown_coding;
  if (!is_ambiguous) head_.content_length = framing_.length;
  head_.has_body = may_have_body && framing_.length != 0U;
  head_.ends_at_close = head_.has_body && !hop.is_chunked && !framing_.length;
  if (head_.ends_at_close) hop.keep_alive = false;

  const bool has_odd_codings = framing_.codings > (hop.is_chunked && version_ == Version::http11 ? 1 : 0);
  // Unlike a 304, these have no reason to describe a body, so the server may be about to send one.
  const bool states_stray_body = (status < 200 || status == 204) && (hop.is_chunked || framing_.length > 0U);
  hop.is_in_doubt = is_ambiguous || has_odd_codings || states_stray_body || has_doubtful_line_ ||
                    connection_.has_bad_option || version_ == Version::other;
  // Apache offers HTTP/2 in every response, and a client could not take that up through the proxy.
  if (!head_.upgrade.empty() && status != 101 && status != 426) head_.upgrade = without_http2(head_.upgrade);
  return std::nullopt;
}

}  // namespace retry_proxy::http1
