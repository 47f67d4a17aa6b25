#include "proxy/server/reloader.hpp"

#include <fmt/core.h>
#include <sys/stat.h>

#include <utility>

#include "proxy/net/tls.hpp"
#include "proxy/telemetry/changes.hpp"
#include "proxy/telemetry/log.hpp"

namespace retry_proxy {
namespace {

constexpr Duration poll_interval{250};

std::string fault_in_certificates(const config::UpstreamTls& files) {
  try {
    TlsContext::for_client(false, files.ca_file, files.cert_file, files.key_file);
    return {};
  } catch (const std::runtime_error& error) {
    return error.what();
  }
}

}  // namespace

config::Loaded ConfigSource::load() const {
  config::LoadOptions checking = options;
  checking.check_certificates = fault_in_certificates;
  return file.empty() ? config::load_text("", "", checking) : config::load_file(file, checking);
}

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

Reloader::Reloader(Loop& loop, ConfigSource source, std::function<void(config::Config)> apply)
    : source_(std::move(source)), apply_(std::move(apply)), watch_(loop, [this] { reload(); }) {
  source_.options.refuse_empty = !source_.file.empty();
}

void Reloader::watch(const std::string& stamp, const std::vector<std::string>& named_files) {
  named_files_ = named_files;
  std::map<std::string, std::string> stamps;
  for (const std::string& file : named_files) stamps[file] = FileWatch::stamp_of(file);
  if (!source_.file.empty()) stamps[source_.file] = stamp;
  watch_.watch(std::move(stamps));
}

void Reloader::reload() {
  const std::string stamp = FileWatch::stamp_of(source_.file);
  config::Loaded loaded = source_.load();
  // A file too broken to name its certificates still depends on them.
  watch(stamp, loaded.config || !loaded.files.empty() ? loaded.files : std::vector(named_files_));
  for (const auto& [is_error, text] : loaded.diagnostics) (is_error ? log::error : log::warn)(text);
  if (try_apply(std::move(loaded))) {
    ++successes_;
    note_change(Change::Kind::configuration, config::LogLevel::info, "", "configuration reloaded");
  } else {
    ++failures_;
    note_change(Change::Kind::configuration, config::LogLevel::error, "",
                "reload failed; the configuration in use stays");
  }
}

bool Reloader::try_apply(config::Loaded loaded) {
  try {
    if (loaded.config) apply_(std::move(*loaded.config));
    return loaded.config.has_value();
  } catch (const std::runtime_error& error) {
    log::error(error.what());
    return false;
  }
}

}  // namespace retry_proxy
