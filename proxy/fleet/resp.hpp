#pragma once

#include <cstddef>
#include <initializer_list>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

struct redisReader;

// The store's protocol, by hiredis. Its headers stay in the source file.
namespace retry_proxy::fleet {

std::string encode_command(std::initializer_list<std::string_view> words);

// One reply, with any nesting flattened and its integers left out.
struct StoreReply {
  bool is_list = false;
  std::vector<std::string> texts;
  std::optional<std::string> error;  // the first, at any depth, in the store's own words
};

// Turns bytes into replies, in memory that is bounded whatever lengths the bytes announce.
class ReplyReader {
 public:
  static constexpr std::size_t largest_reply = 32 << 20;
  static constexpr std::size_t most_texts = 65'536;

  ReplyReader();
  // hiredis holds its address.
  ReplyReader(const ReplyReader&) = delete;
  ReplyReader& operator=(const ReplyReader&) = delete;

  // Take every reply before feeding it more.
  void feed(std::string_view bytes);
  // Gives nothing until a reply is whole, and nothing after a fault.
  std::optional<StoreReply> next();
  // Empty while all is well. These are our own words, never the store's.
  std::string_view fault() const { return fault_; }

 private:
  std::unique_ptr<redisReader, void (*)(redisReader*)> reader_;
  StoreReply reply_;
  std::size_t size_ = 0;  // of the reply so far, and of all that has come after it
  std::string_view fault_;
};

}  // namespace retry_proxy::fleet
