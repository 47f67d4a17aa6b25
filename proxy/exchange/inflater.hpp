#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string_view>

struct z_stream_s;

namespace retry_proxy {

enum class Coding : std::uint8_t { identity, gzip, deflate };

// Undoes a body's coding as its bytes arrive. What comes out does not depend on how they were split.
class Inflater {
 public:
  explicit Inflater(Coding coding) : coding_(coding) {}

  // Takes bytes from `input` and returns the next of the text, which lies in `buffer` or in the input. It is
  // empty once all the input has been used, or is corrupt.
  std::string_view next(std::string_view& input, std::span<char> buffer);
  bool is_corrupt() const { return is_corrupt_; }
  // Whether the coding itself shows that more must follow.
  bool is_unfinished() const { return is_unfinished_; }

 private:
  struct Closer {
    void operator()(z_stream_s* stream) const;
  };

  void open(unsigned char first_byte);

  std::unique_ptr<z_stream_s, Closer> stream_;
  Coding coding_;
  bool is_corrupt_ = false;
  bool is_unfinished_ = false;
};

}  // namespace retry_proxy
