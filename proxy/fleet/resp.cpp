#include "proxy/fleet/resp.hpp"

#include <hiredis/hiredis.h>

#include <algorithm>
#include <new>
#include <utility>

namespace retry_proxy::fleet {
namespace {

StoreReply& reply_of(const redisReadTask* task) { return *static_cast<StoreReply*>(task->privdata); }

void* add_text(const redisReadTask* task, char* text, std::size_t size) {
  StoreReply& reply = reply_of(task);
  if (reply.texts.size() == ReplyReader::most_texts) return nullptr;
  if (task->type != REDIS_REPLY_ERROR) {
    reply.texts.emplace_back(text, size);
  } else if (!reply.error) {
    reply.error.emplace(text, size);
  }
  return &reply;
}

// hiredis's own functions allocate for a list's announced length, so a dozen bytes could ask for gigabytes.
// These keep only what has arrived. The type of that length differs between its versions.
redisReplyObjectFunctions* flattening_functions() {
  static redisReplyObjectFunctions functions{
      .createString = add_text,
      .createArray = [](const redisReadTask* task, auto /*length*/) -> void* {
        reply_of(task).is_list = true;
        return task->privdata;
      },
      .createInteger = [](const redisReadTask* task, long long /*value*/) { return task->privdata; },
      .createNil = [](const redisReadTask* task) { return task->privdata; }};
  return &functions;
}

}  // namespace

std::string encode_command(std::initializer_list<std::string_view> words) {
  std::vector<const char*> starts(words.size());
  std::vector<std::size_t> sizes(words.size());
  std::ranges::transform(words, starts.begin(), [](auto word) { return word.empty() ? "" : word.data(); });
  std::ranges::transform(words, sizes.begin(), [](auto word) { return word.size(); });
  char* bytes = nullptr;
  const auto size =
      redisFormatCommandArgv(&bytes, static_cast<int>(words.size()), starts.data(), sizes.data());
  if (size < 0) throw std::bad_alloc();
  const std::unique_ptr<char, void (*)(char*)> owner(bytes, redisFreeCommand);
  return {bytes, static_cast<std::size_t>(size)};
}

ReplyReader::ReplyReader()
    : reader_(redisReaderCreateWithFunctions(flattening_functions()), redisReaderFree) {
  if (!reader_) throw std::bad_alloc();
  reader_->privdata = &reply_;
}

void ReplyReader::feed(std::string_view bytes) {
  size_ += bytes.size();
  if (size_ > largest_reply) fault_ = "its reply is larger than 32 MiB";
  // A failure here stays with the reader, which gives it again in next().
  if (fault_.empty()) redisReaderFeed(reader_.get(), bytes.data(), bytes.size());
}

std::optional<StoreReply> ReplyReader::next() {
  void* whole = nullptr;
  if (fault_.empty() && redisReaderGetReply(reader_.get(), &whole) != REDIS_OK) {
    fault_ = reader_->err == REDIS_ERR_OOM ? "its reply has too many parts"
                                           : "its reply is not in the protocol of Valkey and Redis";
  }
  if (whole == nullptr) return std::nullopt;
  size_ = reader_->len - reader_->pos;
  return std::exchange(reply_, {});
}

}  // namespace retry_proxy::fleet
