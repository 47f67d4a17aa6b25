#include "proxy/server/file_watch.hpp"

#include <fmt/core.h>
#include <sys/stat.h>

#include <utility>

namespace retry_proxy {
namespace {

constexpr Duration poll_interval{250};

}  // namespace

std::string FileWatch::stamp_of(const std::string& path) {
  struct stat file {};
  if (::stat(path.c_str(), &file) != 0 || !S_ISREG(file.st_mode)) return {};
  return fmt::format("{} {} {} {}.{}", file.st_dev, file.st_ino, file.st_size, file.st_ctim.tv_sec,
                     file.st_ctim.tv_nsec);
}

void FileWatch::watch(std::map<std::string, std::string> stamps_by_path) {
  last_seen_ = known_ = std::move(stamps_by_path);
  if (!known_.empty()) wake_at(now() + poll_interval);
}

void FileWatch::run() {
  auto seen = known_;
  for (auto& [path, stamp] : seen) stamp = stamp_of(path);
  wake_at(now() + poll_interval);
  // A file that is still being written is left until it has held still for one interval.
  if (std::exchange(last_seen_, seen) != seen || seen == known_) return;
  known_ = std::move(seen);
  on_change_();
}

}  // namespace retry_proxy
