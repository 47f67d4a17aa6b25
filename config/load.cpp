#include "config/load.hpp"

#include <cerrno>
#include <cstdio>
#include <cstdlib>

#include "config/read/blocks.hpp"

namespace retry_proxy::config {
namespace {

std::optional<std::string> process_variable(const std::string& name) {
  const char* value = std::getenv(name.c_str());
  return value != nullptr ? std::optional<std::string>(value) : std::nullopt;
}

Config read_config(const Node* root, Context& context) {
  const Value whole(context, root, "", root != nullptr ? root->at : Position{});
  if (context.options.refuse_empty && whole.is_empty() && !whole.is_list()) {
    whole.error("the file is empty");
    return {};
  }
  const Section file(whole, file_keys());
  Config config;
  if (whole && !whole.is_map()) return config;
  file_keys().read(file, config);
  config.routes = read_routes(file, config.top_level);
  warn_of_foreign_syntax(whole);
  if (context.report.has_errors()) return config;
  warn_of_quotas(file, config);
  warn_of_bypassed_proxy(file, config);
  return config;
}

}  // namespace

Loaded load_text(std::string_view text, const std::string& path, const LoadOptions& options) {
  std::error_code ignored;
  Context context{options, Report(path), (std::filesystem::current_path(ignored) / path).parent_path()};
  if (!options.environment) context.options.environment = process_variable;
  Loaded loaded;
  if (const auto tree = parse_yaml(text, context.report)) loaded.config = read_config(tree->root, context);
  if (context.report.has_errors()) loaded.config.reset();
  loaded.diagnostics = context.report.diagnostics();
  for (const auto& [name, content] : context.files) loaded.files.push_back(name);
  return loaded;
}

Loaded load_file(const std::string& path, const LoadOptions& options) {
  const auto content = read_file(path);
  if (const auto* text = std::get_if<FileContent>(&content)) return load_text(**text, path, options);
  Report report(path);
  report.error({}, "", "cannot read the file: " + std::get<std::string>(content));
  return {.diagnostics = report.diagnostics()};
}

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

}  // namespace retry_proxy::config
