#include "proxy/exchange/resumption.hpp"

#include "policies/date.hpp"

namespace retry_proxy {
namespace {

// RFC 9110 8.8.2.2: within the second of a change, the resource could change again under the same date.
bool has_strong_date(const Fields& fields) {
  const auto modified = parse_http_date(fields.find("Last-Modified").value_or(""));
  const auto sent = parse_http_date(fields.find("Date").value_or(""));
  return modified && sent && *sent > *modified;
}

}  // namespace

std::optional<Resumption> Resumption::of(const RequestHead& request, const ResponseHead& response) {
  if (request.method != "GET" || request.has_body || response.status != 200) return std::nullopt;
  const auto tag = response.fields.find("ETag");
  if (tag ? !tag->starts_with('"') : !has_strong_date(response.fields)) return std::nullopt;
  Resumption resumption;
  resumption.validator_name_ = tag ? "ETag" : "Last-Modified";
  resumption.validator_ = *response.fields.find(resumption.validator_name_);
  resumption.coding_ = response.fields.join("Content-Encoding", ",");
  resumption.length_ = response.content_length;
  return resumption;
}

Fields Resumption::ask_from(std::uint64_t offset) const {
  Fields fields;
  fields.add("Range", "bytes=" + std::to_string(offset) + "-");
  fields.add("If-Range", validator_);
  return fields;
}

bool Resumption::is_continued_by(const ResponseHead& response, std::uint64_t offset) const {
  // A 206 may leave out Last-Modified, but not an ETag.
  const std::string_view if_absent = validator_name_ == "ETag" ? std::string_view() : validator_;
  if (response.status != 206 || response.fields.find(validator_name_).value_or(if_absent) != validator_ ||
      response.fields.join("Content-Encoding", ",") != coding_) {
    return false;
  }
  std::string_view range = response.fields.find("Content-Range").value_or("");
  if (!iequals(next_item(range, ' '), "bytes")) return false;
  const auto first = parse_number<std::uint64_t>(next_item(range, '-'));
  const auto last = parse_number<std::uint64_t>(next_item(range, '/'));
  const auto total = parse_number<std::uint64_t>(range);
  // Only a stated length lets the codec hold the body to the range.
  return first == offset && last && total == *last + 1 && length_.value_or(*total) == *total &&
         offset < *total && response.content_length == *total - offset;
}

}  // namespace retry_proxy
