#pragma once

#include <functional>
#include <map>
#include <string>
#include <vector>

#include "proxy/net/task.hpp"

namespace retry_proxy {

// Notices that files have changed: in place, by rename, or behind a swapped symlink. It polls, because
// inotify sees neither a link that now leads elsewhere nor a change on a network mount.
class FileWatch final : public Task {
 public:
  FileWatch(Loop& loop, std::function<void()> on_change) : Task(loop), on_change_(std::move(on_change)) {}

  // What tells one version of a file from another. Take it before reading the file, so no edit falls between.
  static std::string stamp_of(const std::string& path);
  void watch(std::map<std::string, std::string> stamps_by_path);
  void run() override;

 private:
  std::function<void()> on_change_;
  std::map<std::string, std::string> known_;
  std::map<std::string, std::string> last_seen_;
};

}  // namespace retry_proxy
