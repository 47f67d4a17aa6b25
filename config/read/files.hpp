#pragma once

#include <filesystem>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "config/scalars.hpp"

namespace retry_proxy::config {

using FileContent = std::shared_ptr<const std::string>;

// Refuses more than 8 MiB, without reading the rest.
Parsed<FileContent> read_file(const std::string& path);

// The files that a configuration names. Each is read once, however many routes name it.
class NamedFiles {
 public:
  explicit NamedFiles(const std::string& configuration_path);

  // A relative path starts at the configuration's folder. Links stay as they are, as they may be swapped.
  std::string absolute(const std::string& path) const;
  const Parsed<FileContent>& read(const std::string& absolute_path);
  std::vector<std::string> paths() const;

 private:
  std::filesystem::path folder_;
  std::map<std::string, Parsed<FileContent>> read_;
};

}  // namespace retry_proxy::config
