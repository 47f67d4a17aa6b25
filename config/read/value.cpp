#include "config/read/value.hpp"

#include <fmt/core.h>

#include <cmath>

#include "config/read/table.hpp"

namespace retry_proxy::config {
namespace {

bool is_control(unsigned char c) { return (c < ' ' && c != '\t') || c == '\x7f'; }

// Rust's serde, which writes prodigy's files, spells a duration this way.
std::optional<Duration> read_secs_and_nanos(const Value& value) {
  const Section parts(value, duration_keys);
  if (!parts["secs"] && !parts["nanos"]) return value.expected("a duration such as 500ms or 2s");
  const double seconds = parts["secs"].integer(0).value_or(0);
  const double nanoseconds = parts["nanos"].integer(0, 999'999'999).value_or(0);
  return from_milliseconds(seconds * 1e3 + std::ceil(nanoseconds / 1e6));
}

}  // namespace

// clang-format off
const Block duration_keys{"secs_and_nanos", "in a duration", {
  {"secs", {"whole_number", 0}, "Whole seconds."},
  {"nanos", {"whole_number", 0}, "Nanoseconds on top of them."}}};
// clang-format on

std::string Context::absolute(const std::string& path) const {
  std::filesystem::path result;
  for (const auto& part : folder / path) {
    if (part != ".") result /= part;
  }
  return result;
}

Value::Value(Context& context, const Node* node, std::string path, Position key_at, Variables variables)
    : context_(&context), node_(node), path_(std::move(path)), at_(key_at) {
  // Only a scalar is reported at its own place: yaml-cpp puts an empty value on the next line, and a map or
  // a list is easier to find by its key.
  if (!is_scalar()) return;
  at_ = node->at;
  auto expanded = variables == Variables::leave
                      ? Expanded{node->text}
                      : accept(expand_variables(node->text, context.options.environment));
  if (expanded && !is_utf8(expanded->text)) expanded = error("not valid UTF-8; save the file as UTF-8");
  unreadable_ = !expanded;
  if (expanded) text_ = std::move(expanded->text);
}

std::optional<std::string> Value::lines() const {
  if (is_list() || is_map()) return error("expected text; put quotes around text that starts with { or [");
  if (!is_scalar() || unreadable_) return std::nullopt;
  return text_;
}

std::optional<std::string> Value::line(std::string_view what) const {
  if (is_list() || is_map()) return expected(what);
  if (text_.empty()) return std::nullopt;
  if (text_.find_first_of("\r\n") != std::string::npos) return error("cannot hold a line break");
  if (std::ranges::any_of(text_, is_control)) return error("cannot hold a control character");
  return text_;
}

std::optional<std::string> Value::text() const {
  const auto read = line("a single value");
  if (!read) return std::nullopt;
  if (trim(*read).empty()) return error("holds only spaces");
  return std::string(trim(*read));
}

std::optional<bool> Value::boolean() const {
  constexpr std::string_view what = "true or false";
  if (!line(what)) return std::nullopt;
  if (const auto read = parse_boolean(text_)) return read;
  return expected(what);
}

std::optional<int> Value::integer(int least, int most) const {
  if (!line("a whole number")) return std::nullopt;
  const auto read = parse_typed_number(text_);
  if (read && *read >= least && *read <= most && *read == std::floor(*read)) return static_cast<int>(*read);
  return expected(fmt::format("a whole number from {} to {}", least, most));
}

std::optional<double> Value::number(double least, double most) const {
  if (!line("a number")) return std::nullopt;
  if (const auto read = parse_typed_number(text_); read && *read >= least && *read <= most) return read;
  return expected(std::isinf(most) ? fmt::format("a number of at least {}", least)
                                   : fmt::format("a number from {} to {}", least, most));
}

std::optional<std::uint64_t> Value::size(std::uint64_t least, std::uint64_t most) const {
  constexpr std::string_view what = "a size such as 64KiB or 10MB, or bytes";
  if (!line(what)) return std::nullopt;
  const auto read = parse_size(text_);
  if (!read) return expected(what);
  if (*read >= least && *read <= most) return read;
  return expected(fmt::format("a size from {} to {}", format_size(least), format_size(most)));
}

std::optional<Duration> Value::duration() const {
  constexpr std::string_view what = "a duration such as 500ms, 2s or 1m30s";
  if (is_map()) return read_secs_and_nanos(*this);
  if (!line(what)) return std::nullopt;
  if (const auto read = parse_duration(trim(text_))) return read;
  const auto bare = parse_typed_number(text_);
  if (bare == 0.0) return Duration::zero();
  if (!bare || *bare < 0) return expected(what);
  return error(fmt::format("a duration needs a unit, as in {0}s or {0}ms", printable(node_->text)));
}

FileContent Value::named_file() const {
  const auto written = text();
  if (!written) return nullptr;
  const auto [cached, is_new] =
      context_->files.try_emplace(context_->absolute(*written), "not a regular file");
  auto& [path, content] = *cached;
  std::error_code ignored;
  // Opening a named pipe would stall a reload for ever.
  if (is_new && !std::filesystem::is_other(path, ignored)) content = read_file(path);
  if (const auto* read = std::get_if<FileContent>(&content)) return *read;
  error("cannot read " + in_quotes(node_->text) + ": " + std::get<std::string>(content));
  return nullptr;
}

std::optional<Pattern> Value::pattern() const {
  auto source = lines();
  if (!source || source->empty() || !line("")) return std::nullopt;
  const Pattern& compiled = context_->patterns.try_emplace(*source, *source).first->second;
  if (compiled.error().empty()) return compiled;
  // After its colon, RE2's message repeats the expression.
  const auto cause = std::string_view(compiled.error()).substr(0, compiled.error().find(':'));
  return error(fmt::format("bad regex {}: {} (the syntax is RE2's)", in_quotes(node_->text), cause));
}

std::vector<Value> Value::items() const {
  if (!is_list()) return *this ? std::vector{*this} : std::vector<Value>{};
  std::vector<Value> all;
  for (std::size_t i = 0; i < node_->children.size(); ++i) {
    const Node* child = node_->children[i].value;
    Value item(*context_, child, item_path(path_, i), child->kind == Node::Kind::empty ? at_ : child->at);
    if (item) {
      all.push_back(std::move(item));
    } else {
      item.error("an item of the list is empty");
    }
  }
  return all;
}

std::vector<Value::Entry> Value::entries() const {
  std::vector<Entry> all;
  if (*this && !is_map()) error("expected a map, as in {name: value}");
  if (!is_map()) return all;
  for (const auto& [key, value] : node_->children) {
    // A key that is not a plain name may be a whole header line with its secret, so it stays out of the path.
    const auto path = is_token(key->text) ? child_path(path_, key->text) : path_;
    all.push_back({{*context_, key, path, key->at, Variables::leave}, {*context_, value, path, key->at}});
  }
  return all;
}

std::optional<Value::Entry> Value::sole_entry() const {
  return is_map() && node_->children.size() == 1 ? std::optional(entries().front()) : std::nullopt;
}

std::nullopt_t Value::error(const std::string& cause) const {
  if (!unreadable_) context_->report.error(at_, path_, cause);
  return std::nullopt;
}

void Value::warn(const std::string& cause) const { context_->report.warning(at_, path_, cause); }

std::nullopt_t Value::expected(std::string_view what) const {
  const std::string found = is_scalar() ? in_quotes(node_->text) : is_list() ? "a list" : "a map";
  return error(fmt::format("expected {}, not {}", what, found));
}

std::nullopt_t Value::reject_word(const Words& known) const {
  const std::string suggestion = suggest(text_, known);
  if (suggestion.empty()) return expected(one_of(known));
  return error(fmt::format("unknown value {}; {}", in_quotes(node_->text), suggestion));
}

void Value::disagrees_with(const Value& other) const {
  error(fmt::format("disagrees with {} on line {}, which sets the same thing; keep one of them", other.path_,
                    other.at_.line));
}

}  // namespace retry_proxy::config
