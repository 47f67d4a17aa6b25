#pragma once

#include "proxy/message/head.hpp"
#include "proxy/status/result.hpp"

// What the status page keeps of one finished request.
namespace retry_proxy::status {

// It owns its text, since a reload frees what a record points to.
struct KeptRequest {
  // Of more attempts, the first half of this many are kept, and the last half.
  static constexpr std::size_t most_attempts = 20;

  std::string id;
  std::string trace_id;
  std::string route;
  std::string path;
  Result result = Result::failed;
  std::string json;  // an object's members, without the braces

  std::size_t size() const;
};

// No header but the two ids goes into it, and no query.
KeptRequest keep(const RequestHead& request, const RequestRecord& record, Elapsed took, WallTime now);

}  // namespace retry_proxy::status
