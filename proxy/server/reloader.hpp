#pragma once

#include <functional>
#include <map>

#include "config/load.hpp"
#include "proxy/net/task.hpp"

// Loads the configuration, and loads it again while the proxy runs.
namespace retry_proxy {

// Where the configuration comes from.
struct ConfigSource {
  std::string file;  // if empty, the options alone are used
  config::LoadOptions options;

  // Also loads the certificates that the configuration names, so that a bad one is reported with the rest.
  config::Loaded load() const;
};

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

// Reads the configuration again when asked, or when it or a file it names changes.
class Reloader {
 public:
  // `apply` may throw std::runtime_error to refuse.
  Reloader(Loop& loop, ConfigSource source, std::function<void(config::Config)> apply);

  // `stamp` is what FileWatch::stamp_of() said of the configuration file before it was loaded.
  void watch(const std::string& stamp, const std::vector<std::string>& named_files);
  void reload();

  std::uint64_t successes() const { return successes_; }
  std::uint64_t failures() const { return failures_; }

 private:
  bool try_apply(config::Loaded loaded);

  ConfigSource source_;
  std::function<void(config::Config)> apply_;
  FileWatch watch_;
  std::vector<std::string> named_files_;
  std::uint64_t successes_ = 0;
  std::uint64_t failures_ = 0;
};

}  // namespace retry_proxy
