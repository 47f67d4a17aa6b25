#pragma once

#include "config/load.hpp"
#include "proxy/server/file_watch.hpp"

namespace retry_proxy {

// Where the configuration comes from.
struct ConfigSource {
  std::string file;  // empty: the options alone
  config::LoadOptions options;

  // Also tries the certificates it names.
  config::Loaded load() const;
};

// Reads the configuration again when asked, or when it or a file it names changes.
class Reloader {
 public:
  // `apply` may throw std::runtime_error to refuse.
  Reloader(Loop& loop, ConfigSource source, std::function<void(config::Config)> apply);

  // `stamp` is the configuration file's from before it was loaded.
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
