#pragma once

#include "proxy/http1/hop_fields.hpp"
#include "proxy/http1/syntax.hpp"

namespace retry_proxy::http1 {

// What a head says about its own connection.
struct HopFacts {
  bool keep_alive = false;
  bool expects_continue = false;
  bool is_chunked = false;
  bool is_in_doubt = false;  // the peer may think that the message ends elsewhere
  Timeout keep_alive_timeout;
};

inline constexpr Refusal malformed_head{400, "the head is malformed"};

// Fills in a head from its lines, and works out how its body is framed.
class HeadReader {
 public:
  explicit HeadReader(RequestHead& request);
  HeadReader(ResponseHead& response, bool answers_head_request);

  bool could_go_on(std::string_view unfinished_line) const;
  bool is_ended_by(const Line& line) const { return version_ && line.text.empty(); }
  // Takes any whole line but the one that ends the head. Returns false if it is malformed.
  bool take(const Line& line);
  // Says why take() has returned false.
  Refusal fault() const;
  std::optional<Refusal> finish(HopFacts& hop);

 private:
  enum class Role : std::uint8_t {
    none,
    passed_on,
    dropped,
    length,
    coding,
    connection,
    proxy_connection,
    keep_alive,
    upgrade,
    host,
    expectation,
  };

  bool take_first_line(const Line& line);
  Role role_of(std::string_view name) const;
  void take_value(std::string_view name, std::string_view value);
  bool take_fold(std::string_view more);
  std::optional<Refusal> finish_request(HopFacts& hop);
  std::optional<Refusal> finish_response(HopFacts& hop);

  Head& head_;
  RequestHead* request_ = nullptr;  // one of these two is the head
  ResponseHead* response_ = nullptr;
  FramingFields framing_;
  ConnectionFields connection_;
  std::optional<Version> version_;  // known from the first line on
  Role role_ = Role::none;          // of the latest field
  int hosts_ = 0;
  bool answers_head_request_ = false;
  bool expects_continue_ = false;
  bool expects_other_ = false;
  bool has_doubtful_line_ = false;
};

}  // namespace retry_proxy::http1
