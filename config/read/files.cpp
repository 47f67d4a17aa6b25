#include "config/read/files.hpp"

#include <array>
#include <cerrno>
#include <cstdio>
#include <system_error>

namespace retry_proxy::config {

Parsed<FileContent> read_file(const std::string& path) {
  const std::unique_ptr<std::FILE, int (*)(std::FILE*)> file(std::fopen(path.c_str(), "rbe"), &std::fclose);
  if (!file) return std::generic_category().message(errno);
  std::string content;
  std::array<char, 16 << 10> block{};
  while (const auto size = std::fread(block.data(), 1, block.size(), file.get())) {
    content.append(block.data(), size);
    if (content.size() > largest_file) return "larger than 8 MiB";
  }
  if (std::ferror(file.get()) != 0) return std::generic_category().message(errno);
  return std::make_shared<const std::string>(std::move(content));
}

NamedFiles::NamedFiles(const std::string& configuration_path) {
  std::error_code ignored;
  folder_ = (std::filesystem::current_path(ignored) / configuration_path).parent_path();
}

std::string NamedFiles::absolute(const std::string& path) const {
  std::filesystem::path result;
  for (const auto& part : folder_ / path) {
    if (part != ".") result /= part;
  }
  return result;
}

const Parsed<FileContent>& NamedFiles::read(const std::string& absolute_path) {
  const auto [entry, is_new] = read_.try_emplace(absolute_path);
  if (is_new) {
    std::error_code ignored;
    // Opening a named pipe would stall a reload for ever.
    const bool is_special = std::filesystem::is_other(absolute_path, ignored);
    entry->second = is_special ? Parsed<FileContent>("not a regular file") : read_file(absolute_path);
  }
  return entry->second;
}

std::vector<std::string> NamedFiles::paths() const {
  std::vector<std::string> all;
  all.reserve(read_.size());
  for (const auto& [path, content] : read_) all.push_back(path);
  return all;
}

}  // namespace retry_proxy::config
