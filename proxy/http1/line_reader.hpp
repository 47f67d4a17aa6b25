#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "policies/rare.hpp"
#include "proxy/net/byte_queue.hpp"

namespace retry_proxy::http1 {

// Requests are read strictly, because another reader in front may have seen other requests in the same bytes.
// Responses are read leniently, because old servers cannot be mended.
enum class Strictness : std::uint8_t { strict, lenient };

struct Line {
  enum Kind : std::uint8_t { whole, unfinished, too_long, malformed };

  // A whole line has no ending here, and no control byte but tabs. Of any other, this is what has come.
  std::string_view text;
  Kind kind = whole;
  bool ends_oddly = false;    // in a bare LF, or with several CRs
  bool had_controls = false;  // each is now a space
  bool had_inner_cr = false;  // some readers would have ended the line there
};

// Takes lines from a queue, within a limit on their total size. It looks at each byte once however the bytes
// are split, and reports a forbidden byte without waiting for the end of its line.
class LineReader {
 public:
  LineReader(Strictness strictness, std::size_t limit)
      : limit_(limit), room_(limit), strictness_(strictness) {}

  // The text is valid until the next call, or until the queue changes.
  Line next(ByteQueue& input);
  void renew_limit() { room_ = limit_; }
  Strictness strictness() const { return strictness_; }

 private:
  Line take(ByteQueue& input, std::size_t size, std::size_t ending_size);
  Line mend(Line line);

  Rare<std::string> mended_;
  std::size_t limit_;
  std::size_t room_;
  std::size_t scanned_ = 0;
  Strictness strictness_;
  bool saw_control_ = false;
};

}  // namespace retry_proxy::http1
